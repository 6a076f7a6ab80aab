//! NVIDIA's compiler as a library, which turns CUDA C++ into PTX with no toolkit and no GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::Error;

const LIBRARY: &str = "libnvrtc.so.13";
/// The driver makes code for any later GPU of this PTX.
const OPTIONS: [&CStr; 2] = [c"--gpu-architecture=compute_80", c"--std=c++17"];
/// That of CUDA 13.0. A driver refuses a later one than its own, and pip may bring any NVRTC.
const PTX_VERSION: &str = "9.0";

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetText = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// The loaded library. Any number of threads may compile with it at once.
#[derive(Debug)]
pub struct Nvrtc {
    version: [c_int; 2],
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    ptx: (GetSize, GetText),
    log: (GetSize, GetText),
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    _libraries: Vec<Library>,
}

impl Nvrtc {
    /// Loads the one in `folder`. With an empty path, the system looks for one.
    pub fn load(folder: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, whose functions have the types of `nvrtc.h`. The
        // pointers to those are kept with the libraries.
        unsafe {
            let library = Library::new(folder.join(LIBRARY))?;
            let [mut major, mut minor] = [0; 2];
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &raw mut major,
                &raw mut minor,
            );
            // NVRTC opens this by its name, and does not look beside itself.
            let builtins = format!("libnvrtc-builtins.so.{major}.{minor}");
            let builtins = Library::new(folder.join(builtins))?;
            Ok(Self {
                version: [major, minor],
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                destroy: *library.get("nvrtcDestroyProgram")?,
                _libraries: vec![library, builtins],
            })
        }
    }

    /// Such as `13.0`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.version[0], self.version[1])
    }

    /// The PTX of a source, for compute capability 8.0 and later.
    pub fn compile(&self, source: &str) -> Result<String, Error> {
        let source = CString::new(source).map_err(|error| Error::Compile(error.to_string()))?;
        let options = OPTIONS.map(CStr::as_ptr);
        let mut program = null_mut();
        // SAFETY: the texts end with a zero and outlive the calls, and the program is used only
        // between its creation and its end.
        let outcome = unsafe {
            let name = c"kernel.cu".as_ptr();
            if (self.create)(&raw mut program, source.as_ptr(), name, 0, null(), null()) != 0 {
                return Err(Error::Compile("NVRTC has no memory for it".into()));
            }
            let outcome = match (self.compile)(program, OPTIONS.len() as c_int, options.as_ptr()) {
                0 => Ok(text_of(program, self.ptx)),
                _ => Err(Error::Compile(text_of(program, self.log))),
            };
            (self.destroy)(&raw mut program);
            outcome
        };
        outcome.map(|ptx| for_every_driver(&ptx))
    }
}

/// # Safety
/// The program is live, and the two functions are those of one of its texts.
unsafe fn text_of(program: Program, (get_size, get_text): (GetSize, GetText)) -> String {
    let mut size = 1;
    // SAFETY: the caller vouches for the program, and the buffer has the size that NVRTC asks for.
    let bytes = unsafe {
        get_size(program, &raw mut size);
        let mut bytes = vec![0; size];
        get_text(program, bytes.as_mut_ptr());
        bytes
    };
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').into()
}

/// Code for compute capability 8.0 needs nothing that came after that version of PTX.
fn for_every_driver(ptx: &str) -> String {
    let with_version = |line: &str| match line.starts_with(".version ") {
        true => format!(".version {PTX_VERSION}\n"),
        false => format!("{line}\n"),
    };
    ptx.lines().map(with_version).collect()
}
