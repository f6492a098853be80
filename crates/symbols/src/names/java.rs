//! The names of Java methods, which are the same in a recording and in a file.

/// `java.util.HashMap.get`, from a class with slashes or dots.
///
/// The JVM gives a class that it generates an address, and a lambda's class a serial number too,
/// as in `App$$Lambda$88+0x7f3a/5213`. Both differ in each run, so they are left out. The lambda's
/// own code is a method with a name that holds, such as `App.lambda$main$0`.
pub fn java_name(class: &str, method: &str) -> String {
    const LAMBDA: &str = "$$Lambda";
    let lambda = class.find(LAMBDA).map(|at| at + LAMBDA.len());
    let lambda = lambda.filter(|&end| !class[end..].starts_with(char::is_alphabetic));
    let end = lambda.or_else(|| ["+0x", "/0x", ".0x"].iter().find_map(|start| class.find(start)));
    format!("{}.{method}", class[..end.unwrap_or(class.len())].replace('/', "."))
}

/// Such a class has no source file.
pub fn is_generated_class(class: &str) -> bool {
    class.contains("$$") || class.contains("0x")
}

#[cfg(test)]
mod tests {
    use super::java_name;

    #[test]
    fn a_generated_class_has_the_same_name_in_every_run() {
        for (class, name) in [
            ("shop/Cart$Line", "shop.Cart$Line.run"),
            ("shop/App$$Lambda$88+0x0000000800c0a208/1705736037", "shop.App$$Lambda.run"),
            ("shop.App$$Lambda$1.791452441", "shop.App$$Lambda.run"),
            ("App$$Lambda/0x00007f3a", "App$$Lambda.run"),
            (
                "java/lang/invoke/LambdaForm$MH+0x0800c0c400/12",
                "java.lang.invoke.LambdaForm$MH.run",
            ),
            ("App$$LambdaHelper", "App$$LambdaHelper.run"),
        ] {
            assert_eq!(java_name(class, "run"), name);
        }
    }
}
