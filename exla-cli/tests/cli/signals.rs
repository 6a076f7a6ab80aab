//! Ctrl-C and its kin end a stream in good order, and leave no partial file.

use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGTERM};

use crate::harness::{Invocation, Running, exla};

const STREAM: &str = "stream hooked.mlir --save-state s.npz --hooks h.jsonl";

const ENDLESS: &str = r#"func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.while(%y = %x) : tensor<f32>
  cond {
    %go = stablehlo.compare GE, %y, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %first = stablehlo.compare EQ, %y, %x : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %next = "stablehlo.if"(%first) ({
      stablehlo.custom_call @exla_hook(%y) {has_side_effect = true, mhlo.backend_config = {name = "NAME"}} : (tensor<f32>) -> ()
      %more = stablehlo.add %y, %x : tensor<f32>
      stablehlo.return %more : tensor<f32>
    }, {
      stablehlo.return %y : tensor<f32>
    }) : (tensor<i1>) -> tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %0 : tensor<f32>
}"#;

/// Loops for ever on a positive number, and calls a hook in its first turn.
fn endless(hook: &str) -> String {
    ENDLESS.replace("NAME", hook)
}

fn after_two_steps(call: Invocation) -> Running {
    let mut running = call.interactive();
    running.step("1", &["1.0"]);
    running.step("2", &["3.0"]);
    running
}

#[track_caller]
fn saves_on(signal: i32, times: usize) {
    let running = after_two_steps(exla(STREAM).on_signal(signal, SIG_DFL));
    (0..times).for_each(|_| running.signal(signal));
    let ended = running.finish();
    assert_eq!((ended.code, &*ended.stdout, &*ended.stderr), (Some(128 + signal), "", ""));
    assert_eq!(ended.folder.saved_sum("s.npz"), 3.0);
    assert_eq!(ended.folder.text("h.jsonl").lines().count(), 2);
}

cases! {
    ctrl_c_saves_the_state_and_the_hooks: saves_on(SIGINT, 1);
    a_closed_terminal_saves_them: saves_on(SIGHUP, 1);
    termination_saves_them_even_when_sent_twice: saves_on(SIGTERM, 2);
}

#[test]
fn a_stream_under_nohup_outlives_its_terminal() {
    let mut running = after_two_steps(exla(STREAM).on_signal(SIGHUP, SIG_IGN));
    running.signal(SIGHUP);
    running.step("3", &["6.0"]);
    running.close_input();
    assert_eq!(running.finish().printed("").saved_sum("s.npz"), 6.0);
}

#[test]
fn a_second_ctrl_c_ends_a_step_that_never_does() {
    let mut running = exla("stream p --hooks /dev/stdout").file("p", endless("x")).interactive();
    running.step("1", &[r#"{"name": "x", "values": [1.0]}"#]);
    while !running.has_ended() {
        running.signal(SIGINT);
    }
    assert_eq!(running.finish().code, Some(130));
}

#[test]
fn an_interrupted_run_leaves_no_file() {
    // A line this long is not held back in a buffer.
    let name = "x".repeat(100_000);
    for signal in [SIGINT, SIGTERM] {
        let call =
            exla("run p --input ten.npy --output y.npy --hooks h.jsonl").file("p", endless(&name));
        let running = call.on_signal(signal, SIG_DFL).start();
        running.await_partial_file();
        running.signal(signal);
        let ended = running.finish();
        assert_eq!(ended.code, Some(128 + signal));
        assert!(!ended.folder.path("y.npy").exists() && !ended.folder.path("h.jsonl").exists());
    }
}

#[test]
fn an_interrupt_removes_an_output_that_is_half_written() {
    let large = "func.func @main() -> tensor<300000000xf32> {
      %0 = stablehlo.iota dim = 0 : tensor<300000000xf32>
      return %0 : tensor<300000000xf32>
    }";
    let running = exla("run p --output y.npy").file("p", large).on_signal(SIGINT, SIG_DFL).start();
    running.await_partial_file();
    running.signal(SIGINT);
    // Killed by the signal, as a shell expects. `finish` looks for partial files.
    assert_eq!(running.finish().code, None);
}

#[test]
fn termination_saves_the_state_behind_a_stalled_reader() {
    for is_repeated in [false, true] {
        let (mut unread, output) = std::io::pipe().unwrap();
        let call = exla("stream sum.mlir --save-state s.npz").stdin("1\n".repeat(1_000_000));
        let mut running = call.stdout(output).on_signal(SIGTERM, SIG_DFL).start();
        std::io::Read::read_exact(&mut unread, &mut [0]).unwrap();
        // Long enough for the pipe and the stream's queue to fill.
        std::thread::sleep(std::time::Duration::from_secs(1));
        running.signal(SIGTERM);
        while !running.folder.path("s.npz").exists() {
            assert!(!running.has_ended() || running.folder.path("s.npz").exists());
        }
        while !running.has_ended() && is_repeated {
            running.signal(SIGTERM);
        }
        let ended = running.finish();
        assert_eq!(
            (ended.code, ended.stderr.contains("nobody reads")),
            (Some(128 + SIGTERM), !is_repeated)
        );
        assert!((1.0..1e6).contains(&ended.folder.saved_sum("s.npz")));
    }
}
