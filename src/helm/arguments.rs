//! The arguments that a user gives for `helm upgrade`, read as Helm reads them. All of it is pure.

/// The flags that take the next word as their value. Any other has one only after `=`.
const WITH_A_VALUE: [&str; 30] = [
    "burst-limit",
    "ca-file",
    "cert-file",
    "color",
    "colour",
    "content-cache",
    "description",
    "history-max",
    "key-file",
    "keyring",
    "labels",
    "output",
    "password",
    "post-renderer",
    "post-renderer-args",
    "qps",
    "registry-config",
    "repo",
    "repository-cache",
    "repository-config",
    "server-side",
    "set",
    "set-file",
    "set-json",
    "set-literal",
    "set-string",
    "timeout",
    "username",
    "values",
    "version",
];

const SHORT: [(char, &str); 4] = [('f', "values"), ('i', "install"), ('l', "labels"), ('o', "output")];

#[derive(Clone, PartialEq, Eq)]
pub struct Flag {
    /// The long one, without its dashes.
    pub name: String,
    pub value: Option<String>,
}

impl Flag {
    pub fn word(&self) -> String {
        match &self.value {
            Some(value) => format!("--{}={value}", self.name),
            None => format!("--{}", self.name),
        }
    }

    pub fn is_one_of(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }
}

/// Has no `Debug`, since a value may be a password.
#[derive(Clone, Default)]
pub struct Arguments(pub Vec<Flag>);

/// The flags in one word, such as `-if=values.yaml`.
fn flags_in(word: &str) -> Result<Vec<Flag>, String> {
    if let Some(long) = word.strip_prefix("--").filter(|long| !long.is_empty()) {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value.into())));
        return Ok(vec![Flag { name: name.into(), value }]);
    }
    let Some(letters) = word.strip_prefix('-').filter(|letters| !letters.is_empty()) else {
        return Err("a word after `--` is neither a flag of Helm's nor the value of one. Write --flag=value".into());
    };
    let mut flags = Vec::new();
    let mut letters = letters.chars();
    while let Some(letter) = letters.next() {
        let known = SHORT.iter().find(|(short, _)| *short == letter);
        let (_, name) = known.ok_or_else(|| format!("-{letter} cannot come after `--`"))?;
        let rest = letters.as_str();
        if !rest.is_empty() && (WITH_A_VALUE.contains(name) || rest.starts_with('=')) {
            flags.push(Flag { name: (*name).into(), value: Some(rest.strip_prefix('=').unwrap_or(rest).into()) });
            break;
        }
        flags.push(Flag { name: (*name).into(), value: None });
    }
    Ok(flags)
}

impl Arguments {
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let mut flags = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            for mut flag in flags_in(word)? {
                if flag.is_one_of(&["help", "hide-secret"]) {
                    return Err(format!("--{} cannot come after `--`, since Helm would upgrade nothing", flag.name));
                }
                if flag.value.is_none() && flag.is_one_of(&WITH_A_VALUE) {
                    flag.value = Some(words.next().ok_or_else(|| format!("--{} needs a value", flag.name))?.clone());
                }
                flags.push(flag);
            }
        }
        Ok(Self(flags))
    }

    /// Whether a switch of one of these names is on.
    pub fn has(&self, names: &[&str]) -> bool {
        let last = self.0.iter().rfind(|flag| flag.is_one_of(names));
        last.is_some_and(|flag| !matches!(flag.value.as_deref(), Some("0" | "f" | "F" | "false" | "False" | "FALSE")))
    }

    /// The words of the flags that have one of these names.
    pub fn only(&self, names: &[&str]) -> Vec<String> {
        self.0.iter().filter(|flag| flag.is_one_of(names)).map(Flag::word).collect()
    }

    /// For a command that is printed. What may be secret is replaced by a word that Helm does not take.
    pub fn printable(&self) -> Vec<String> {
        let word = |flag: &Flag| {
            let has_login = flag.value.as_ref().is_some_and(|value| value.contains("://") && value.contains('@'));
            if has_login || flag.is_one_of(&["set", "set-json", "set-literal", "set-string", "password"]) {
                return format!("--{}=AS_BEFORE", flag.name);
            }
            flag.word()
        };
        self.0.iter().map(word).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments, String> {
        Arguments::parse(&shlex::split(line).unwrap())
    }

    #[test]
    fn every_spelling_of_a_flag_is_read_and_no_value_is_taken_for_a_flag() {
        let arguments =
            parse("-if a -fb -f=c --values - --description --force --atomic --atomic=false --wait").unwrap();
        assert_eq!(arguments.only(&["values"]), ["--values=a", "--values=b", "--values=c", "--values=-"]);
        let switches = ["install", "wait", "force", "atomic"].map(|name| arguments.has(&[name]));
        assert_eq!(switches, [true, true, false, false]);
    }

    #[test]
    fn what_helm_would_misread_is_refused_without_being_quoted() {
        for line in ["-in other", "--set", "--wait hunter2", "--hide-secret", "--", "-h"] {
            assert!(parse(line).err().is_some_and(|error| !error.contains("hunter2")), "{line}");
        }
    }

    #[test]
    fn no_value_is_printed_that_may_be_secret() {
        let words = parse("--set a=hunter2 --repo https://me:hunter2@host -f a.yaml").unwrap().printable();
        assert_eq!(words, ["--set=AS_BEFORE", "--repo=AS_BEFORE", "--values=a.yaml"]);
    }
}
