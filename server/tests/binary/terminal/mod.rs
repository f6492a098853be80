//! The views of `report`, `diff` and `ctl report`.

mod agreement;
mod memory;
mod pasting;
mod selecting;
mod snapshots;

use std::fs::File;

use flamewatch_profile::*;

use crate::sandbox::Sandbox;

const MS: Time = 1_000_000;
const SOURCE: &str = "\
int lex(void) {
\treturn next();
}

int parse(void) {
\tint n = lex();
\tn += check(n);
\treturn n;
}
";

/// Holds `shop`, a profile of 200 ms, and `faster`, in which `parse` has moved and calls `lex` less.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shop.c", SOURCE);
    for (name, lexes, moved) in [("shop", 5, 0), ("faster", 1, 10)] {
        let file = File::create(sandbox.path(name)).unwrap();
        flamewatch_store::write(&shop_profile(lexes, moved), file).unwrap();
    }
    sandbox
}

/// Each 10 ms of the main thread are alike. The worker draws from 100 to 140 ms.
fn shop_profile(lexes: Time, moved: u32) -> Profile {
    let mut builder = Builder::new("test", true);
    let metrics = [builder.sample_count_metric(), builder.metric("cpu", Metric::NANOSECONDS)];
    builder.meta().interval = Some(MS);
    let process = builder.add_process(Some(10), "shop");
    builder.process(process).command = ["./shop", "--password", "swordfish"].map(Into::into).into();
    let main = builder.add_thread(process, Some(10), "shop");
    let worker = builder.add_thread(process, Some(11), "worker-10");
    let memory = builder.add_counter(process, "Memory", Metric::BYTES);
    for (time, mib) in [(0, 1.0), (50 * MS, 8.0), (150 * MS, 2.0)] {
        builder.counter(memory).points.push(Point { time, value: mib * 1048576.0 });
    }
    let library = Some(builder.library(Library::at("/bin/shop")));
    let frame = |builder: &mut Builder, (name, line): (&str, u32)| {
        let (file, start, kind) = match name {
            "lex" => ("shop.c", 1, FunctionKind::Native),
            "parse" => ("shop.c", 5, FunctionKind::Native),
            "draw" => ("/web/draw.js", 3, FunctionKind::JavaScript),
            _ => ("", 0, FunctionKind::Native),
        };
        let moved = if name == "parse" { moved } else { 0 };
        let (name, file) = (builder.string(name), builder.string(file));
        let function =
            Function { name, file, library, kind, line: start + moved, ..Function::default() };
        let function = builder.function(function);
        builder.frame(Frame { line: line + moved, ..Frame::of(function) })
    };
    for ms in 0..200 {
        let own: &[_] = match ms % 10 {
            step if step < lexes => &[("main", 0), ("parse", 6), ("lex", 2)],
            5 | 6 => &[("main", 0), ("parse", 7)],
            7 => &[("main", 0), ("reload", 0), ("parse", 7), ("check", 0)],
            8 | 9 => &[("main", 0), ("store::Table<std::pair<Key, Value> >::flush(bool)", 0)],
            _ => &[],
        };
        let drawn: &[_] = if (100..140).contains(&ms) { &[("work", 0), ("draw", 4)] } else { &[] };
        for (thread, stack) in [(main, own), (worker, drawn)] {
            if !stack.is_empty() {
                let frames: Vec<_> = stack.iter().map(|&it| frame(&mut builder, it)).collect();
                let route = ["cart", "pay", "home", "home"][ms as usize % 4];
                let tag = Tag { key: builder.string("route"), value: builder.string(route) };
                let (stack, tags) = (builder.stack_of(frames), builder.tags(vec![tag]));
                let weights = [(metrics[0], 1), (metrics[1], MS)];
                builder.thread(thread).samples.push((ms + 1) * MS, stack, &weights, tags);
            }
        }
    }
    let slices = [("request", 0, 10), ("request", 10, 40), ("query", 15, 35), ("request", 50, 55)];
    for (name, start, end) in slices {
        let (frame, args) = (frame(&mut builder, (name, 0)), StringId::EMPTY);
        let span = Span { start: start * MS, end: Some(end * MS), frame, args };
        builder.add_slice(main, Lane::User, span);
    }
    builder.finish()
}

/// The commands that a text or a page offers, each on one line.
fn commands(text: &str) -> Vec<String> {
    let text = text.replace("\\\n", "");
    let lines = text.lines().map(str::trim);
    lines.filter(|line| line.starts_with("flamewatch ")).map(String::from).collect()
}

/// As a user would: through a shell, with `flamewatch` on the path.
#[track_caller]
fn paste(sandbox: &Sandbox, command: &str) -> String {
    let binary = sandbox.binary.display();
    sandbox.shell(&format!("flamewatch() {{ '{binary}' \"$@\"; }}\n{command}"))
}
