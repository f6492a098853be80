//! Compiles `flamewatch-annotate` into the C libraries, and `heap` into the heap hook, in `OUT_DIR`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../annotate/src");
    println!("cargo::rerun-if-changed=../annotate/Cargo.toml");
    println!("cargo::rerun-if-changed=heap");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    heap_hook(&out)?;
    let (folder, object) = (out.join("target"), out.join("flamewatch.o"));
    run(Command::new(env::var("CARGO")?)
        .args(["rustc", "--locked", "--package", "flamewatch-annotate", "--features", "c-api"])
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
    let exported = ["--keep-global-symbol=flamewatch_*", "--keep-global-symbol=collector_*"];
    run(tool("OBJCOPY", "objcopy").args(["--strip-debug", "-w"]).args(exported).arg(&object))?;
    run(tool("AR", "ar").arg("crsD").arg(out.join("libflamewatch.a")).arg(&object))?;
    run(preloaded(&["annotations"])?
        .arg(&object)
        .args(["-pthread", "-Wl,--gc-sections,-soname,libflamewatch.so,-z,nodelete", "-o"])
        .arg(out.join("libflamewatch-preloaded.so")))
}

/// It is in C because stable Rust has no thread-local variable that is safe to use inside `malloc`.
fn heap_hook(out: &Path) -> Result<(), Box<dyn Error>> {
    run(preloaded(&["allocator", "live", "sampler", "start"])?
        .args(["-nostdlib", "-lgcc", "-o"])
        .arg(out.join("libflamewatch-heap.so")))
}

/// Starts to compile a library that takes itself out of `LD_PRELOAD` where it could not be loaded.
fn preloaded(sources: &[&str]) -> Result<Command, Box<dyn Error>> {
    // Before 2.34, glibc kept `dlsym` in a library of its own. musl takes that name as its own.
    let has_libdl = env::var("CARGO_CFG_TARGET_ENV")? == "gnu";
    let mut command = tool("CC", "cc");
    command
        .args(["-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"])
        .args(["-fno-builtin", "-fno-plt", "-fno-stack-protector", "-U_FORTIFY_SOURCE"])
        // C++ exceptions pass through its frames.
        .args(["-fasynchronous-unwind-tables", "-Wl,-z,now,--build-id,--no-as-needed"])
        .args(sources.iter().chain(&["library", "programs"]).map(|name| format!("heap/{name}.c")))
        .args(has_libdl.then_some("-l:libdl.so.2"));
    Ok(command)
}

fn tool(variable: &str, name: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or(name.into()))
}

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        outcome => Err(format!("{command:?} failed: {outcome:?}").into()),
    }
}
