//! Sets the clock and fills the disk for one program, with no privileges. It needs Linux and `cc`.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::process::Ran;

pub struct FaultyMachine(TempDir);

impl FaultyMachine {
    pub fn build() -> FaultyMachine {
        let folder = TempDir::new().expect("a temporary folder");
        std::fs::write(folder.path().join("machine.c"), include_str!("machine.c")).expect("a writable folder");
        let arguments = ["-shared", "-fPIC", "-o", "machine.so", "machine.c"];
        Ran::of(Command::new("cc").args(arguments).current_dir(folder.path())).exits(0);
        FaultyMachine(folder)
    }

    pub fn host<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", self.0.path().join("machine.so")).env("FAULTY_MACHINE", self.0.path())
    }

    pub fn set_clock_ahead_by(&self, seconds: i64) {
        self.set("clock", seconds.to_string().as_ref());
    }

    /// No file below `folder` can be written to.
    pub fn fill_disk(&self, folder: &Path) {
        self.set("full", &folder.canonicalize().expect("a folder that exists"));
    }

    pub fn free_disk(&self) {
        std::fs::remove_file(self.0.path().join("full")).expect("a full disk");
    }

    fn set(&self, name: &str, value: &Path) {
        let draft = self.0.path().join("draft");
        std::os::unix::fs::symlink(value, &draft).expect("a writable folder");
        std::fs::rename(draft, self.0.path().join(name)).expect("a writable folder");
    }
}
