//! Runs the command in a folder of its own, under a watchdog, and checks how it ended.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver};
use tempfile::TempDir;

use crate::fixtures;

const WATCHDOG: Duration = Duration::from_secs(300);

/// Installed before any command runs, so that none prints the notice of a download.
pub static PINNED: LazyLock<PathBuf> =
    LazyLock::new(|| exla::Pinned::Cpu.install(&[]).expect("the pinned CPU plugin"));

pub static NEWER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let fetched = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../xtask/newer_cpu_plugin.so");
    let path = std::env::var_os("EXLA_TEST_PLUGIN").map(PathBuf::from);
    let path = path.or(fetched.exists().then_some(fetched));
    if path.is_none() {
        skipped("the newer CPU plugin", "`cargo xtask test` fetches it");
    }
    path.map(|path| std::path::absolute(path).unwrap())
});

/// Written past the test harness, which would hide it for a test that passes.
pub fn skipped(what: &str, why: &str) {
    let _ = writeln!(std::io::stderr(), "skipped {what}: {why}");
}

/// A command in a new folder. `line` is split at white space.
pub fn exla(line: &str) -> Invocation {
    Folder::new().exla(line)
}

/// The working folder of a test, which starts with the common fixtures and holds the disk cache.
#[derive(Clone)]
pub struct Folder(Arc<TempDir>);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(Arc::new(tempfile::tempdir().unwrap()));
        fixtures::common().into_iter().for_each(|(name, bytes)| folder.write(name, bytes));
        folder
    }

    pub fn exla(&self, line: &str) -> Invocation {
        LazyLock::force(&PINNED);
        let binary = std::env::var_os("EXLA_TEST_BINARY");
        let binary = binary.unwrap_or(env!("CARGO_BIN_EXE_exla").into());
        let mut command = Command::new(std::path::absolute(binary).unwrap());
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env("EXLA_CACHE_DIR", self.path("cache"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in [
            "EXLA_PLUGIN",
            "EXLA_SHARED_CACHE",
            "EXLA_CACHE_BYTES",
            "XLA_FLAGS",
            "TF_CPP_MIN_LOG_LEVEL",
        ] {
            command.env_remove(variable);
        }
        Invocation { folder: self.clone(), command, patience: WATCHDOG }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The names in a subfolder, or in this folder for `""`.
    pub fn names(&self, folder: &str) -> BTreeSet<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// The one number in a state that `sum.mlir` or `hooked.mlir` saved.
    pub fn saved_sum(&self, name: &str) -> f32 {
        let mut file = exla::files::TensorFile::open(self.path(name)).unwrap();
        file.read("arr_0").unwrap().scalar().unwrap()
    }
}

pub struct Invocation {
    folder: Folder,
    command: Command,
    patience: Duration,
}

impl Invocation {
    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.folder.write(name, bytes);
        self
    }

    pub fn link(self, name: &str, target: impl AsRef<Path>) -> Self {
        std::os::unix::fs::symlink(target, self.folder.path(name)).unwrap();
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[cfg(feature = "hub")]
    pub fn without(mut self, is_unwanted: impl Fn(&str) -> bool) -> Self {
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| is_unwanted(&name.to_string_lossy().to_uppercase())) {
            self.command.env_remove(name);
        }
        self
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.command.stdin(file);
        self
    }

    pub fn stdout(mut self, target: impl Into<Stdio>) -> Self {
        self.command.stdout(target);
        self
    }

    /// Makes the watchdog wait this much longer.
    #[cfg(feature = "serve")]
    pub fn lasting(mut self, time: Duration) -> Self {
        self.patience += time;
        self
    }

    /// Sets how the process starts out treating a signal.
    pub fn on_signal(mut self, signal: i32, action: libc::sighandler_t) -> Self {
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            self.command.pre_exec(move || {
                libc::signal(signal, action);
                Ok(())
            })
        };
        self
    }

    /// Without a limit, what an allocation may have depends on the machine's overcommit setting.
    pub fn with_memory(self, bytes: u64) -> Self {
        self.limit(libc::RLIMIT_AS as _, bytes)
    }

    /// Writes past this size fail, as on a disk that fills up.
    pub fn with_file_size(self, bytes: u64) -> Self {
        self.on_signal(libc::SIGXFSZ, libc::SIG_IGN).limit(libc::RLIMIT_FSIZE as _, bytes)
    }

    fn limit(mut self, resource: i32, bytes: u64) -> Self {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: `setrlimit` may be called between fork and exec.
        unsafe {
            self.command.pre_exec(move || match libc::setrlimit(resource as _, &limit) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            })
        };
        self
    }

    /// Starts it with a pipe for its input.
    pub fn interactive(mut self) -> Running {
        self.command.stdin(Stdio::piped());
        self.start()
    }

    pub fn start(mut self) -> Running {
        let mut child = self.command.spawn().unwrap();
        let stdout = lines(child.stdout.take());
        let stderr = lines(child.stderr.take());
        let deadline = Instant::now() + self.patience;
        Running { folder: self.folder, child, stdout, stderr, deadline }
    }

    pub fn finish(self) -> Ended {
        self.start().finish()
    }

    #[track_caller]
    pub fn prints(self, expected: &str) -> Folder {
        self.finish().printed(expected)
    }

    /// Succeeds, with each of these in its output.
    #[track_caller]
    pub fn shows(self, parts: &[&str]) -> Folder {
        let ended = self.finish();
        assert_has(ended.success(), parts);
        ended.folder
    }

    /// Fails with each of these in its message, and prints and writes nothing.
    #[track_caller]
    pub fn fails(self, parts: &[&str]) -> Folder {
        let files = |folder: &Folder| &folder.names("") - &["cache".into()].into();
        let before = files(&self.folder);
        let folder = self.fails_after("", parts);
        assert_eq!(files(&folder), before);
        folder
    }

    /// Prints this much, and then fails.
    #[track_caller]
    pub fn fails_after(self, printed: &str, parts: &[&str]) -> Folder {
        let ended = self.finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(1), printed), "{}", ended.stderr);
        assert_one_line(&ended.stderr, "error: ", parts);
        ended.folder
    }

    /// Succeeds with this output and one warning.
    #[track_caller]
    pub fn warns(self, printed: &str, parts: &[&str]) -> Folder {
        let ended = self.finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(0), printed), "{}", ended.stderr);
        assert_one_line(&ended.stderr, "warning: ", parts);
        ended.folder
    }

    #[track_caller]
    pub fn exits_with_usage(self, parts: &[&str]) {
        let ended = self.finish();
        assert_eq!((ended.code, &*ended.stdout), (Some(2), ""), "{}", ended.stderr);
        assert_has(&ended.stderr, parts);
    }
}

/// Dropping it kills the process, so a test that fails leaves none behind.
pub struct Running {
    pub folder: Folder,
    child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
    deadline: Instant,
}

impl Running {
    pub fn send(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Gives one line, and waits for these with the input still open.
    #[track_caller]
    pub fn step(&mut self, line: &str, answers: &[&str]) {
        self.send(format!("{line}\n").as_bytes());
        let next = |_| self.stdout.recv_deadline(self.deadline).expect("no output came");
        let found = answers.iter().map(next).map(|line| String::from_utf8(line).unwrap());
        let found: BTreeSet<_> = found.collect();
        assert_eq!(found, answers.iter().map(|answer| format!("{answer}\n")).collect());
    }

    #[cfg(feature = "serve")]
    pub fn next_error_line(&self) -> String {
        String::from_utf8(self.stderr.recv_deadline(self.deadline).expect("no line came")).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.id() as i32, signal) }, 0);
    }

    pub fn close_input(&mut self) {
        self.child.stdin.take();
    }

    /// Waits until the command has written part of a file.
    pub fn await_partial_file(&self) {
        let is_begun = |name: &String| {
            name.contains("partial")
                && self.folder.path(name).metadata().is_ok_and(|file| file.len() > 0)
        };
        self.wait_until(|| self.folder.names("").iter().any(is_begun));
    }

    #[track_caller]
    pub fn wait_until(&self, happened: impl Fn() -> bool) {
        while !happened() {
            assert!(Instant::now() < self.deadline, "it never happened");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn has_ended(&mut self) -> bool {
        assert!(Instant::now() < self.deadline, "the command hangs");
        std::thread::sleep(Duration::from_millis(5));
        self.child.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Ended {
        while !self.has_ended() {}
        let names = self.folder.names("");
        assert!(!names.iter().any(|name| name.contains("partial")), "left behind: {names:?}");
        let all = |lines: &Receiver<Vec<u8>>| lines.iter().flatten().collect::<Vec<u8>>();
        let bytes = all(&self.stdout);
        Ended {
            folder: self.folder.clone(),
            code: self.child.wait().unwrap().code(),
            stdout: String::from_utf8_lossy(&bytes).into(),
            stderr: String::from_utf8_lossy(&all(&self.stderr)).into(),
            bytes,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Ended {
    pub folder: Folder,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Standard output as it came.
    pub bytes: Vec<u8>,
}

impl Ended {
    /// The output of a command that must have succeeded and left standard error empty.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!((self.code, &*self.stderr), (Some(0), ""));
        &self.stdout
    }

    #[track_caller]
    pub fn printed(self, expected: &str) -> Folder {
        assert_eq!(self.success(), expected);
        self.folder
    }
}

pub fn full_disk() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}

/// A pipe whose reader has gone.
pub fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}

#[track_caller]
fn assert_one_line(text: &str, start: &str, parts: &[&str]) {
    let is_short_line = text.lines().count() == 1 && text.len() < 1000;
    assert!(
        text.starts_with(start) && is_short_line,
        "expected one line of {start:?}, got: {text}"
    );
    assert_has(text, parts);
}

fn lines(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel::unbounded();
    if let Some(mut pipe) = pipe.map(BufReader::new) {
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
    }
    receiver
}
