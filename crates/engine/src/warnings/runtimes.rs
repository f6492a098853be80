//! The runtimes whose own functions a profile may lack, and how to get them.

pub(super) struct Runtime {
    pub name: &'static str,
    /// Its programs and libraries, without `lib`, a version or an extension.
    pub binaries: &'static [&'static str],
    /// Native functions that run its code. They also find it where it is linked into a program.
    pub functions: &'static [&'static str],
    /// All of its time is spent for its programs. Other runtimes have threads of their own, such
    /// as compilers, so only their generated code and their `functions` count.
    pub is_interpreter: bool,
    /// Kinds of warning with which a recorder gives a more exact cause than `cure`.
    pub causes: &'static [&'static str],
    pub cure: &'static str,
}

const COMPILER: Runtime = Runtime {
    name: "",
    binaries: &[],
    functions: &[],
    is_interpreter: false,
    causes: &[],
    cure: "",
};
const INTERPRETER: Runtime = Runtime { is_interpreter: true, ..COMPILER };

/// Generated code belongs to the first of these that its process runs. The last takes the rest.
pub(super) const RUNTIMES: &[Runtime] = &[
    Runtime {
        name: "Deno",
        binaries: &["deno"],
        cure: "Restart it with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack.",
        ..COMPILER
    },
    Runtime {
        name: "Node.js",
        binaries: &["node", "nodejs"],
        functions: &["Builtins_InterpreterEntryTrampoline"],
        causes: &["node_code_cache"],
        cure: "It names its code only if it is told to when it starts. Restart it as `node \
               --perf-basic-prof-only-functions …`, or with that flag in NODE_OPTIONS, or launch it \
               with flamewatch. Another recorder also needs --interpreted-frames-native-stack.",
        ..COMPILER
    },
    Runtime {
        name: "OpenJ9",
        binaries: &["j9vm", "j9jit"],
        functions: &["bytecodeLoopCompressed", "bytecodeLoopFull"],
        cure: "Restart it with -Xjit:perfTool, which names its compiled methods.",
        ..COMPILER
    },
    Runtime {
        name: "Java",
        binaries: &["jvm", "java"],
        causes: &["unknown_jvm"],
        cure: "flamewatch reads a JVM while it records it. For another recorder, start the JVM with \
               -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or \
               open a file of Flight Recorder.",
        ..COMPILER
    },
    Runtime {
        name: ".NET",
        binaries: &["coreclr", "clrjit", "dotnet"],
        cure: "Restart it with DOTNET_PerfMapEnabled=1 in its environment.",
        ..COMPILER
    },
    Runtime {
        name: "Mono",
        binaries: &["mono", "mono-sgen", "monosgen"],
        cure: "Restart it as `mono --jitmap …`.",
        ..COMPILER
    },
    Runtime {
        name: "Erlang",
        binaries: &["beam"],
        cure: "Restart it with ERL_FLAGS=\"+JPperf true\" in its environment (OTP 24 or later).",
        ..COMPILER
    },
    Runtime {
        name: "Julia",
        binaries: &["julia", "julia-internal"],
        cure: "Restart it with ENABLE_JITPROFILING=1 in its environment.",
        ..COMPILER
    },
    Runtime {
        name: "Python",
        binaries: &["python"],
        functions: &["_PyEval_EvalFrameDefault"],
        causes: &["unknown_python", "python_not_read"],
        cure: "flamewatch reads Python 3.8 and later while it records them. For another recorder, \
               start Python 3.12 or later with -X perf.",
        ..INTERPRETER
    },
    Runtime {
        name: "Ruby",
        binaries: &["ruby"],
        functions: &["vm_exec_core", "rb_vm_exec"],
        cure: "Record it with stackprof or `rbspy record --format speedscope`, and open that file.",
        ..INTERPRETER
    },
    Runtime {
        name: "PHP",
        binaries: &["php", "php-fpm", "php-cgi"],
        functions: &["execute_ex"],
        cure: "Record it with Excimer in speedscope's format, or with Xdebug's profiler, and open \
               that file.",
        ..INTERPRETER
    },
    Runtime {
        name: "LuaJIT",
        binaries: &["luajit"],
        cure: "Run it as `luajit -jp=FG,stacks.txt …`, and open that file.",
        ..INTERPRETER
    },
    Runtime {
        name: "Lua",
        binaries: &["lua"],
        functions: &["luaV_execute"],
        cure: "Record it with a Lua profiler that writes folded stacks or Callgrind's format, and \
               open that file.",
        ..INTERPRETER
    },
    Runtime {
        name: "Perl",
        binaries: &["perl"],
        functions: &["Perl_runops_standard"],
        cure: "Run it as `perl -d:NYTProf …`, convert the result with nytprofcg, and open that file.",
        ..INTERPRETER
    },
    Runtime {
        name: "JIT-compiled",
        cure: "Restart the program with its option for writing a perf map or a jitdump file.",
        ..COMPILER
    },
];

impl Runtime {
    pub fn has_binary(&self, file_name: &str) -> bool {
        let name = file_name.strip_prefix("lib").unwrap_or(file_name);
        let mut endings = self.binaries.iter().filter_map(|binary| name.strip_prefix(binary));
        endings.any(|rest| !rest.trim_start_matches(['-', '_']).starts_with(char::is_alphabetic))
    }
}
