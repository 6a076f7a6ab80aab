//! Tries the ring and the schedule in every interleaving. `cargo xtask loom` runs these.

use std::sync::Arc;

use exla_core::internal::{Signal, Storage};
use loom::thread;

use crate::driver::Schedule;
use crate::ring::{Producer, ring};

fn push(producer: &mut Producer, number: u8) {
    producer
        .push(true, |packet| Storage::copy_of(&[number]).map(|byte| packet.push(byte)))
        .unwrap();
}

#[test]
fn each_packet_has_one_party_at_a_time_and_arrives_in_order() {
    /// Gives up soon, because loom would try every length of a wait.
    fn soon(mut ready: impl FnMut() -> bool) -> bool {
        ready() || ready()
    }
    for capacity in [1, 2] {
        loom::model(move || {
            let (mut producer, mut stepper, mut consumer) = ring(capacity);
            let steps = capacity as u8 + 1;
            let feeding = thread::spawn(move || {
                for number in 0..steps {
                    if !soon(|| producer.has_room()) {
                        return;
                    }
                    push(&mut producer, number);
                }
            });
            let stepping = thread::spawn(move || {
                while soon(|| stepper.has_input()) {
                    let (input, output) = stepper.current().unwrap();
                    *output = std::mem::take(input);
                    stepper.finish();
                }
            });
            while soon(|| consumer.has_output()) {
                let expected = consumer.received() as u8;
                assert_eq!(consumer.pop(|packet| packet[0].bytes()[0]), Some(expected));
            }
            feeding.join().unwrap();
            stepping.join().unwrap();
        });
    }
}

#[test]
fn an_input_that_meets_the_end_of_a_turn_is_scheduled_exactly_once() {
    loom::model(|| {
        let (mut producer, stepper, _drain) = ring(1);
        let schedule = Arc::new(Schedule::default());
        let wakeup = Signal::default();
        assert!(schedule.announce_input(&wakeup));

        let of_turn = schedule.clone();
        let turn = thread::spawn(move || of_turn.end_turn(|| stepper.has_input()));
        push(&mut producer, 0);
        let by_sender = schedule.announce_input(&wakeup);
        assert_ne!(turn.join().unwrap(), by_sender);
        assert!(schedule.is_scheduled());
    });
}
