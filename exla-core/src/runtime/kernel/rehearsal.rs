//! The CPU kernel that stands in for a GPU's launch in a rehearsal. It hands the launch to the emulator.

use std::collections::BTreeMap;
use std::sync::Arc;

use exla_cuda::{CudaEmulator, Memory, Module};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{KernelBodies, KernelCall};
use crate::data::{BoxError, raw_bytes};

/// Its attributes are a launch's key, and how many of its first operands it updates.
pub(super) static EMULATE: KernelBodies = KernelBodies {
    name: "exla.emulate_cuda",
    in_place: 0,
    may_refuse_values: false,
    cpu: Some(emulate),
    cuda: None,
};

/// Every launch that a program in this process may make.
static LAUNCHES: Mutex<BTreeMap<i64, Arc<Launch>>> = Mutex::new(BTreeMap::new());

struct Launch {
    emulator: CudaEmulator,
    kernel: &'static str,
    module: Module,
}

/// It is the same in every process, since native code holds it.
pub(super) fn key_of(emulator: &CudaEmulator, module: &Module) -> i64 {
    let hash = Sha256::digest(format!("{emulator:?}{module:?}"));
    i64::from_le_bytes(*hash.first_chunk().expect("a hash has 32 bytes"))
}

pub(super) fn register(emulator: &CudaEmulator, kernel: &'static str, module: &Module) {
    let launch = || Arc::new(Launch { emulator: emulator.clone(), kernel, module: module.clone() });
    LAUNCHES.lock().entry(key_of(emulator, module)).or_insert_with(launch);
}

fn emulate(call: KernelCall<'_, '_>) -> Result<(), BoxError> {
    let &[key, updated] = call.attributes.try_into()?;
    let launch = LAUNCHES.lock().get(&key).cloned().ok_or("no program has this launch")?;
    let mut memory = Vec::from_iter(call.operands.iter().map(|it| Memory::Operand(it.bytes())));
    for (index, result) in call.results.iter_mut().enumerate() {
        let bytes = raw_bytes(result);
        if (index as i64) < updated {
            bytes.copy_from_slice(call.operands[index].bytes());
            memory.push(Memory::Updated(bytes));
        } else {
            memory.push(Memory::Fresh(bytes));
        }
    }
    let outcome = launch.emulator.run(&launch.module, &mut memory);
    outcome.map_err(|error| format!("the CUDA body of {:?}: {error}", launch.kernel).into())
}
