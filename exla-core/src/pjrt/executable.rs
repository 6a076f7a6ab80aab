//! Owns a `PJRT_LoadedExecutable`: compiling or loading it, serializing it and asking about it.

use pjrt_sys as sys;

use super::client::only_compiles;
use super::{Plugin, RawClient, slice};
use crate::data::{Dims, ElementType, Error, Result, Typespec, check_count};

pub(crate) const ONLY_TENSORS: &str =
    "`@main` takes or returns a token, a tuple, or an element type that is not supported";

pub(crate) struct RawExecutable {
    pub(super) plugin: Plugin,
    handle: Handle,
    pub(super) results: Vec<Typespec>,
}

#[derive(Clone, Copy)]
enum Handle {
    Loaded(*mut sys::PJRT_LoadedExecutable),
    /// It was compiled for devices that are only described.
    Unloaded(*mut sys::PJRT_Executable),
}

// SAFETY: PJRT executables are thread-safe, and the pointer never changes.
unsafe impl Send for RawExecutable {}
// SAFETY: as above.
unsafe impl Sync for RawExecutable {}

/// The memory that one run needs on each device, as the compiler planned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// Of the arguments that are on the device before the run.
    pub argument_bytes: usize,
    /// Of the results.
    pub result_bytes: usize,
    /// Of the results that are written over donated arguments.
    pub aliased_bytes: usize,
    /// Of everything in between.
    pub scratch_bytes: usize,
}

impl RawExecutable {
    /// `format` is `mlir` or `hlo`, and `options` is XLA's protocol buffer of compile options.
    pub fn compile(client: &RawClient, code: &[u8], format: &str, options: &[u8]) -> Result<Self> {
        let source = sys::PJRT_Program {
            struct_size: sys::PJRT_Program_STRUCT_SIZE as usize,
            code: code.as_ptr().cast_mut().cast(),
            code_size: code.len(),
            format: format.as_ptr().cast(),
            format_size: format.len(),
            ..Default::default()
        };
        if !client.topology.is_null() {
            return Self::compile_unloaded(client, &source, options);
        }
        let arguments = sys::PJRT_Client_Compile_Args {
            client: client.handle()?,
            program: &raw const source,
            compile_options: options.as_ptr().cast(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the plugin only reads the code and the options, and the executable is ours.
        unsafe {
            let compiled = client.plugin.call("compile", arguments)?;
            Self::adopt(client.plugin, Handle::Loaded(compiled.executable))
        }
    }

    fn compile_unloaded(
        client: &RawClient,
        source: &sys::PJRT_Program,
        options: &[u8],
    ) -> Result<Self> {
        let arguments = sys::PJRT_Compile_Args {
            topology: client.topology,
            program: source,
            compile_options: options.as_ptr().cast(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: as in `compile`, and the client keeps the topology alive.
        unsafe {
            let compiled = client.plugin.call("compile", arguments)?;
            Self::adopt(client.plugin, Handle::Unloaded(compiled.executable))
        }
    }

    /// `native` must have passed its checksum: the plugin trusts these bytes.
    pub fn deserialize(client: &RawClient, native: &[u8]) -> Result<Self> {
        let arguments = sys::PJRT_Executable_DeserializeAndLoad_Args {
            client: client.handle()?,
            serialized_executable: native.as_ptr().cast(),
            serialized_executable_size: native.len(),
            ..Default::default()
        };
        // SAFETY: this plugin wrote the bytes for this target, and the executable is ours.
        unsafe {
            let loaded = client.plugin.call("load an executable", arguments)?;
            Self::adopt(client.plugin, Handle::Loaded(loaded.loaded_executable))
        }
    }

    #[inline]
    pub(super) fn loaded(&self) -> Result<*mut sys::PJRT_LoadedExecutable> {
        match self.handle {
            Handle::Loaded(handle) => Ok(handle),
            Handle::Unloaded(_) => Err(only_compiles()),
        }
    }

    /// What each device gives, as the plugin itself says.
    #[inline]
    pub fn results(&self) -> &[Typespec] {
        &self.results
    }

    pub fn serialize(&self) -> Result<Vec<u8>> {
        self.inspect(|plugin, executable| {
            let arguments =
                sys::PJRT_Executable_Serialize_Args { executable, ..Default::default() };
            // SAFETY: the bytes are copied before their owner is deleted.
            unsafe {
                let made = plugin.call("serialize an executable", arguments)?;
                let bytes =
                    slice(made.serialized_bytes.cast::<u8>(), made.serialized_bytes_size).to_vec();
                if let Some(delete) = made.serialized_executable_deleter {
                    delete(made.serialized_executable);
                }
                Ok(bytes)
            }
        })
    }

    pub fn memory_plan(&self) -> Result<MemoryPlan> {
        self.inspect(|plugin, executable| {
            let arguments = sys::PJRT_Executable_GetCompiledMemoryStats_Args {
                executable,
                ..Default::default()
            };
            // SAFETY: the executable is live.
            let stats = unsafe { plugin.call("read the memory plan", arguments) }?;
            Ok(MemoryPlan {
                argument_bytes: stats.argument_size_in_bytes as usize,
                result_bytes: stats.output_size_in_bytes as usize,
                aliased_bytes: stats.alias_size_in_bytes as usize,
                scratch_bytes: stats.temp_size_in_bytes as usize,
            })
        })
    }

    /// The program after XLA's passes, as a protocol buffer.
    pub fn optimized_hlo(&self) -> Result<Vec<u8>> {
        self.inspect(|plugin, executable| {
            let fetch = |code: *mut u8, code_size| {
                let struct_size = sys::PJRT_Program_STRUCT_SIZE as usize;
                let mut program = sys::PJRT_Program {
                    struct_size,
                    code: code.cast(),
                    code_size,
                    ..Default::default()
                };
                let arguments = sys::PJRT_Executable_OptimizedProgram_Args {
                    executable,
                    program: &raw mut program,
                    ..Default::default()
                };
                // SAFETY: null asks for the size; otherwise `code` has room for `code_size` bytes.
                unsafe { plugin.call("read the compiled program", arguments) }
                    .map(|_| program.code_size)
            };
            let mut bytes = vec![0; fetch(std::ptr::null_mut(), 0)?];
            fetch(bytes.as_mut_ptr(), bytes.len())?;
            Ok(bytes)
        })
    }

    /// # Safety
    /// `handle` is an executable of `plugin` that the caller owns.
    unsafe fn adopt(plugin: Plugin, handle: Handle) -> Result<Self> {
        let mut owned = Self { plugin, handle, results: Vec::new() };
        // SAFETY: `inspect` passes a live executable.
        owned.results =
            owned.inspect(|plugin, executable| unsafe { results_of(plugin, executable) })?;
        Ok(owned)
    }

    fn inspect<T>(
        &self,
        read: impl FnOnce(Plugin, *mut sys::PJRT_Executable) -> Result<T>,
    ) -> Result<T> {
        let plugin = self.plugin;
        let loaded_executable = match self.handle {
            Handle::Loaded(handle) => handle,
            Handle::Unloaded(handle) => return read(plugin, handle),
        };
        let arguments = sys::PJRT_LoadedExecutable_GetExecutable_Args {
            loaded_executable,
            ..Default::default()
        };
        // SAFETY: the loaded executable is live.
        let executable = unsafe { plugin.call("inspect an executable", arguments) }?.executable;
        let outcome = read(plugin, executable);
        // SAFETY: the call above made this handle for us, and `read` is done with it.
        unsafe {
            plugin.release(sys::PJRT_Executable_Destroy_Args { executable, ..Default::default() })
        };
        outcome
    }
}

impl Drop for RawExecutable {
    fn drop(&mut self) {
        // SAFETY: only `self` holds the handle, and its holder keeps the client alive.
        unsafe {
            match self.handle {
                Handle::Loaded(executable) => {
                    self.plugin.release(sys::PJRT_LoadedExecutable_Destroy_Args {
                        executable,
                        ..Default::default()
                    })
                }
                Handle::Unloaded(executable) => {
                    self.plugin.release(sys::PJRT_Executable_Destroy_Args {
                        executable,
                        ..Default::default()
                    })
                }
            }
        }
    }
}

/// # Safety
/// The executable is live.
unsafe fn results_of(
    plugin: Plugin,
    executable: *mut sys::PJRT_Executable,
) -> Result<Vec<Typespec>> {
    const OPERATION: &str = "read the types of the results";
    let count = sys::PJRT_Executable_NumOutputs_Args { executable, ..Default::default() };
    let types = sys::PJRT_Executable_OutputElementTypes_Args { executable, ..Default::default() };
    let shapes = sys::PJRT_Executable_OutputDimensions_Args { executable, ..Default::default() };
    // SAFETY: the executable owns the lists, which have the lengths that the plugin gives.
    let (count, types, ranks, sizes) = unsafe {
        let count = plugin.call(OPERATION, count)?.num_outputs;
        let types = plugin.call(OPERATION, types)?;
        let shapes = plugin.call(OPERATION, shapes)?;
        let ranks = slice(shapes.dim_sizes, shapes.num_outputs);
        let sizes = slice(shapes.dims, ranks.iter().sum());
        (count, slice(types.output_types, types.num_output_types), ranks, sizes)
    };
    // `Execute` writes this many pointers, whatever we believe.
    check_count("result types", count, types.len().min(ranks.len()))?;

    let mut sizes = sizes.iter().map(|&size| size as usize);
    let mut results = Vec::new();
    for (&number, &rank) in types.iter().zip(ranks) {
        let element = ElementType::from_pjrt(number).ok_or(Error::Program(ONLY_TENSORS.into()))?;
        let dims: Dims = sizes.by_ref().take(rank).collect();
        results.push(Typespec::new(element, dims));
    }
    Ok(results)
}
