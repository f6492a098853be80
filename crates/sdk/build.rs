//! Compiles `flamewatch-annotate` into the two C libraries, in `OUT_DIR`.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../annotate/src");
    println!("cargo::rerun-if-changed=../annotate/Cargo.toml");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    let (folder, object) = (out.join("target"), out.join("flamewatch.o"));
    run(Command::new(env::var("CARGO")?)
        .args(["rustc", "--package", "flamewatch-annotate", "--features", "c-api"])
        .args(["--crate-type", "cdylib", "--profile", "sdk", "--target", &target, "--target-dir"])
        .arg(&folder)
        // Cargo's own static library would hold megabytes that this one object does not need.
        .args(["--", &format!("--emit=obj={}", object.display())])
        // Threads call into the library as they exit, so it must outlive a dlclose.
        .arg("-Clink-arg=-Wl,-soname,libflamewatch.so,-z,nodelete")
        // The outer build's flags and wrappers are meant for flamewatch itself.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=-crt-static")
        .env_remove("RUSTC_WRAPPER")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // The outer cargo holds the lock of its own build folder.
        .env("CARGO_BUILD_BUILD_DIR", &folder))?;
    let shared = folder.join(target).join("sdk/libflamewatch_annotate.so");
    fs::copy(shared, out.join("libflamewatch.so"))?;

    // Both come with the linker that Rust needs anyway. Rust's own symbols are made local, since
    // they would clash with those of another Rust library in the same program.
    let tool = |variable, name: &str| Command::new(env::var_os(variable).unwrap_or(name.into()));
    let exported = ["--keep-global-symbol=flamewatch_*", "--keep-global-symbol=collector_*"];
    run(tool("OBJCOPY", "objcopy").args(["--strip-debug", "-w"]).args(exported).arg(&object))?;
    run(tool("AR", "ar").arg("crsD").arg(out.join("libflamewatch.a")).arg(&object))
}

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        outcome => Err(format!("{command:?} failed: {outcome:?}").into()),
    }
}
