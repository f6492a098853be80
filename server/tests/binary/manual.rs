//! The man pages, the shells' completions, and the manual's page on the command line.

use crate::sandbox::Sandbox;

/// The names under "Commands:" in a help text.
fn commands(help: &str) -> Vec<&str> {
    let lines = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    lines.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect()
}

fn options(help: &str) -> Vec<&str> {
    let words = help.split([' ', '\n', ',', ';']);
    words.filter(|word| word.starts_with("--") && !["--", "--help"].contains(word)).collect()
}

#[test]
fn every_command_and_option_is_in_its_man_page_and_in_the_manual() {
    let (sandbox, manual) = (Sandbox::new(), include_str!("../../../docs/cli.md"));
    let on_comparing = include_str!("../../../docs/comparing.md");
    sandbox.run("man pages").succeeded();
    let page = |name: &str| sandbox.read(&format!("pages/{name}.1")).replace("\\-", "-");
    let help = sandbox.run("--help").succeeded();
    assert!(commands(&help).contains(&"record"));
    for command in commands(&help) {
        assert!(page("flamewatch").contains(&format!("flamewatch-{command}(1)")), "{command}");
        assert!(manual.contains(&format!("`flamewatch {command}")), "docs/cli.md lacks {command}");
        let page = page(&format!("flamewatch-{command}"));
        assert!(page.contains(".SH SYNOPSIS"), "{command}");
        for option in options(&sandbox.run(&format!("{command} -h")).succeeded()) {
            assert!(page.contains(option), "{command} {option}");
            let is_told =
                manual.contains(option) || command == "diff" && on_comparing.contains(option);
            assert!(is_told, "docs/cli.md lacks {command} {option}");
        }
    }
}

#[test]
fn bash_completes_commands_options_and_their_values() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", &sandbox.run("completions bash").succeeded());
    sandbox.write(
        "complete",
        r#"source completions; COMP_WORDS=(flamewatch "$@") COMP_CWORD=$#
           _flamewatch flamewatch "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#,
    );
    let cases = [
        ("re", "record report"),
        ("d", "diff doctor"),
        ("record --no-u", "--no-ui"),
        ("convert --to sp", "speedscope"),
        ("ctl pa", "pause"),
    ];
    for (typed, offered) in cases {
        assert_eq!(sandbox.shell(&format!("bash complete {typed}")).trim(), offered);
    }
    for shell in ["zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}")).succeeded().contains("fail-above"));
    }
}

#[test]
fn the_help_names_every_format_that_opens() {
    let help = Sandbox::new().run("--help").succeeded();
    for format in flamewatch_formats::ImportFormat::readable() {
        assert!(help.contains(format.label), "{}", format.label);
    }
}
