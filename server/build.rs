//! Compiles the dashboard to WebAssembly and gathers the files that the binary embeds: those of the
//! served page in `OUT_DIR/packed/web`, and those of a shared page in `OUT_DIR/packed/shared`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use wasm_bindgen_cli_support::Bindgen;

const TARGET: &str = "wasm32-unknown-unknown";
/// Installed where the active toolchain lacks the target. `.ci/run` names it too.
const FALLBACK_RUST: &str = "1.96.0";
const INSTALL_TIME_LIMIT: Duration = Duration::from_secs(300);
const SOURCES: [&str; 6] =
    ["Cargo.lock", "Cargo.toml", "assets", "crates/profile", "crates/protocol", "frontend"];
const WORKER_SOURCES: [&str; 3] = ["crates/engine/src", "crates/store/src", "crates/worker"];
const PAGE_WITHOUT_DASHBOARD: &str = "<!doctype html><title>flamewatch</title>\
    <p>This flamewatch was built with FLAMEWATCH_UI=none. Build it without that to get the dashboard.";

fn main() {
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux")
        && env::var("PROFILE").is_ok_and(|profile| profile == "release")
    {
        // The standard library's debug information is there for the demo, and is seldom read.
        println!("cargo::rustc-link-arg-bins=-Wl,--compress-debug-sections=zlib");
    }
    if let Err(error) = pack_page() {
        println!("cargo::error={error:#}");
    }
}

fn pack_page() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    let folders = ["web", "shared"].map(|name| (out.join(name), out.join("packed").join(name)));
    for folder in folders.iter().flat_map(|(plain, packed)| [plain, packed]) {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir_all(folder)?;
    }
    gather_page(&out, &folders[0].0, &folders[1].0)?;
    for (plain, packed) in &folders {
        for file in fs::read_dir(plain)? {
            let file = file?;
            let packed = fs::File::create(packed.join(file.file_name()))?;
            let mut encoder = GzEncoder::new(packed, Compression::best());
            encoder.write_all(&fs::read(file.path())?)?;
            encoder.finish()?;
        }
    }
    Ok(())
}

fn gather_page(out: &Path, web: &Path, shared: &Path) -> Result<()> {
    let can_share = match setting("FLAMEWATCH_UI") {
        Some(ui) if ui == "none" => {
            return Ok(fs::write(web.join("index.html"), PAGE_WITHOUT_DASHBOARD)?);
        }
        Some(ui) if ui == "served" => false,
        Some(ui) => bail!("FLAMEWATCH_UI is {ui:?}. Set it to none or served, or leave it unset."),
        None => true,
    };

    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").context("cargo sets it")?);
    let workspace = package.parent().context("the package lies in a workspace")?;
    for source in SOURCES.iter().chain(WORKER_SOURCES.iter().filter(|_| can_share)) {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out, so debug and release builds share this folder.
    let usual = out.ancestors().nth(4).unwrap_or(out).join("dashboard");
    let target_dir = setting("FLAMEWATCH_WASM_TARGET_DIR").map_or(usual, |dir| workspace.join(dir));
    let dashboard = compile("frontend", workspace, &target_dir)?;
    // Binding takes one core, so the others compile the engine meanwhile.
    thread::scope(|scope| {
        let bound =
            scope.spawn(|| bindings(&dashboard).out_name("flamewatch").web(true)?.generate(web));
        if can_share {
            // A page from a disk may start only a classic worker, not a module.
            let engine = compile("worker", workspace, &target_dir)?;
            bindings(&engine).out_name("engine").no_modules(true)?.generate(shared)?;
        }
        bound.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    for file in fs::read_dir(workspace.join("assets/web")).context("cannot list assets/web")? {
        let file = file?;
        fs::copy(file.path(), web.join(file.file_name()))?;
    }
    if can_share {
        gather_shared_page(&workspace.join("assets/shared"), web, shared)?;
    }
    Ok(())
}

/// Joins the styles in the order in which the served page links them, and each script to its bindings.
fn gather_shared_page(scripts: &Path, web: &Path, shared: &Path) -> Result<()> {
    let page = fs::read_to_string(web.join("index.html"))?;
    let links = page.split(r#"rel="stylesheet" href="/"#).skip(1);
    let styles = links.filter_map(|link| Some(web.join(link.split_once('"')?.0)));
    let joined = [
        ("style.css", styles.collect()),
        ("start.js", vec![web.join("flamewatch.js"), scripts.join("start.js")]),
        ("worker.js", vec![shared.join("engine.js"), scripts.join("worker.js")]),
    ];
    for (name, parts) in joined {
        let parts = parts.iter().map(fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
        // The policy names them by their hashes, which a browser takes after it has dropped each CR.
        fs::write(shared.join(name), parts.join("\n").replace("\r\n", "\n"))?;
    }
    Ok(fs::remove_file(shared.join("engine.js"))?)
}

fn bindings(module: &Path) -> Bindgen {
    let mut bindgen = Bindgen::new();
    bindgen
        .input_path(module)
        .typescript(false)
        .omit_default_module_path(false)
        .remove_name_section(true)
        .remove_producers_section(true);
    bindgen
}

/// Each package is built alone, so that neither gets the other's features of a dependency.
fn compile(package: &str, workspace: &Path, target_dir: &Path) -> Result<PathBuf> {
    let toolchain = find_toolchain()?;
    let status = Command::new(&toolchain.cargo)
        .args(["build", "--package", &format!("flamewatch-{package}"), "--profile", "wasm"])
        .args(["--locked", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(is_offline().then_some("--offline"))
        .current_dir(workspace)
        .env("RUSTC", &toolchain.rustc)
        // The outer build's flags and wrappers are meant for the host.
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg\x1ferase_components")
        .env_remove("RUSTC_WRAPPER")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // The outer cargo holds the lock of its own build folder.
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .status()
        .with_context(|| format!("cannot run {}", toolchain.cargo.display()))?;
    if !status.success() {
        // Cargo shows the nested build's messages only if this script fails outright.
        eprintln!("The dashboard did not compile. FLAMEWATCH_UI=none builds without it.");
        std::process::exit(1);
    }
    Ok(target_dir.join(TARGET).join(format!("wasm/flamewatch_{package}.wasm")))
}

struct Toolchain {
    cargo: PathBuf,
    rustc: PathBuf,
}

impl Toolchain {
    fn active() -> Self {
        let tool = |variable, name: &str| env::var_os(variable).unwrap_or(name.into()).into();
        Self { cargo: tool("CARGO", "cargo"), rustc: tool("RUSTC", "rustc") }
    }

    fn in_folder(folder: &Path) -> Self {
        Self { cargo: folder.join("bin/cargo"), rustc: folder.join("bin/rustc") }
    }

    fn has_wasm_library(&self) -> bool {
        let mut rustc = Command::new(&self.rustc);
        let answer = rustc.args(["--print", "target-libdir", "--target", TARGET]).output();
        answer
            .is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir())
    }
}

fn find_toolchain() -> Result<Toolchain> {
    let active = Toolchain::active();
    if active.has_wasm_library() {
        return Ok(active);
    }
    if let Some(folder) = setting("FLAMEWATCH_WASM_TOOLCHAIN") {
        let named = Toolchain::in_folder(folder.as_ref());
        ensure!(
            named.has_wasm_library(),
            "FLAMEWATCH_WASM_TOOLCHAIN is {folder:?}, but no bin/rustc there has the {TARGET} library."
        );
        return Ok(named);
    }
    if let Some(folder) = cache_folder().map(|cache| cache.join(format!("rust-{FALLBACK_RUST}"))) {
        let cached = Toolchain::in_folder(&folder);
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&folder);
        micromamba
            .args(["rust", &format!("rust-std-{TARGET}")].map(|p| format!("{p}={FALLBACK_RUST}")));
        if cached.has_wasm_library() || install(&mut micromamba) && cached.has_wasm_library() {
            return Ok(cached);
        }
    }
    if install(Command::new("rustup").args(["target", "add", TARGET])) && active.has_wasm_library()
    {
        return Ok(active);
    }
    bail!(
        "The dashboard needs Rust's {TARGET} library, which is missing and could not be installed. \
         Run `rustup target add {TARGET}`, or set FLAMEWATCH_WASM_TOOLCHAIN to a toolchain that has \
         it, or set FLAMEWATCH_UI=none to build without the dashboard."
    )
}

/// False if the installer is missing, fails, or hangs, as rustup does where it cannot download.
fn install(installer: &mut Command) -> bool {
    if is_offline() {
        return false;
    }
    let Ok(mut child) = installer.stdin(Stdio::null()).stdout(std::io::stderr()).spawn() else {
        return false;
    };
    let notice = format!("Installing Rust's {TARGET} library for the dashboard: {installer:?}");
    println!("cargo::warning={notice}");
    // Cargo holds warnings back until the script ends.
    if let Ok(mut terminal) = fs::OpenOptions::new().write(true).open("/dev/tty") {
        _ = writeln!(terminal, "\n{notice}");
    }
    let deadline = Instant::now() + INSTALL_TIME_LIMIT;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    _ = child.kill();
    child.wait().is_ok_and(|status| status.success())
}

fn is_offline() -> bool {
    // Cargo does not tell a build script about `--offline`, so look at cargo's own arguments.
    #[cfg(target_os = "linux")]
    if let Ok(line) = fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()))
        && line.split(|&byte| byte == 0).any(|word| word == b"--offline" || word == b"--frozen")
    {
        return true;
    }
    env::var_os("CARGO_NET_OFFLINE").is_some_and(|offline| offline == "true")
}

fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    let cache = named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("flamewatch"))
}

fn setting(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}
