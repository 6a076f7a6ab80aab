//! A forked process has the client, but none of its threads.

use std::panic::{AssertUnwindSafe, catch_unwind};

use exla::prelude::*;
use exla::{Error, Platform};

use crate::child::alone;
use crate::common::programs::*;

#[test]
fn work_that_needs_the_plugins_threads_fails_after_a_fork() {
    alone(|client| {
        if client.platform() != Platform::Cpu {
            return Ok(());
        }
        let light = client.jit(add);
        let heavy = client.jit(|(x, identity)| heavily(x, identity));
        let identity = identity(client)?;
        let mut stream = open_sum(&client.on_device(1)?, 0)?;
        heavy.call((1, &identity))?;
        light.call((1, 2))?;
        let in_child = || {
            assert_eq!(int(&light.call((1, 2)).unwrap()), 3);
            let errors: [Error; 5] = [
                heavy.call((1, &identity)).unwrap_err(),
                heavy.call((1, &identity)).unwrap_err(),
                client.jit(|x: Expr| -x).call(1).unwrap_err(),
                client.server().unwrap_err(),
                stream.send(1).unwrap_err().into(),
            ];
            assert!(errors.iter().all(|error| matches!(error, Error::Forked(_))), "{errors:?}");
        };
        // The plugin's threads tidy up after a run, and must not hold a lock at the fork.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let mut status = -1;
        // SAFETY: the child runs only the closure, and an alarm ends it if that hangs.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    libc::_exit(catch_unwind(AssertUnwindSafe(in_child)).is_err().into())
                }
                child => libc::waitpid(child, &raw mut status, 0),
            };
        }
        assert_eq!(status, 0);
        assert_eq!(int(&heavy.call((5, &identity))?), 5);
        Ok(())
    });
}
