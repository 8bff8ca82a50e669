//! Keeps the source's imports pointing one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// From the top down. A folder may import only from the rows below its own.
const LAYERS: [&[&str]; 17] = [
    &["cli"],
    &["test"],
    &["uninstall", "upgrade"],
    &["draft"],
    &["sidecar", "verify", "why"],
    &["attribution"],
    &["phases", "inventory", "plan_writer"],
    &["safety"],
    &["rules"],
    &["managed"],
    &["engine"],
    &["record"],
    &["helm"],
    &["kubernetes"],
    &["cluster"],
    &["report"],
    &["plan"],
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.is_dir() || path.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { entries(path).iter().flat_map(|entry| files(entry)).collect() } else { vec![path.into()] }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

/// The first name of each path that `file` imports from `root`, which is `crate` or `super`.
fn imports(file: &Path, root: &str) -> BTreeSet<String> {
    let (text, mut names) = (fs::read_to_string(file).unwrap(), BTreeSet::new());
    for statement in text.split(&format!("\nuse {root}::")).skip(1) {
        let statement = statement.split(';').next().unwrap();
        let mut depth = 0;
        let items = statement.strip_prefix('{').unwrap_or(statement).split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        });
        names.extend(items.filter_map(|item| item.trim().split([':', '}', ' ']).next().map(str::to_owned)));
    }
    names.remove("");
    names
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    let row = |name: &str| LAYERS.iter().position(|row| row.contains(&name)).unwrap_or_else(|| panic!("place {name}"));
    for folder in entries(&source()).iter().filter(|path| path.is_dir()) {
        for file in files(folder) {
            for other in imports(&file, "crate").iter().filter(|other| **other != stem(folder)) {
                assert!(row(other) > row(&stem(folder)), "{} imports {other}", file.display());
            }
        }
    }
}

fn defines(file: &Path, name: &str) -> bool {
    let text = fs::read_to_string(file).unwrap_or_default();
    let items = text.lines().filter(|line| line.starts_with(char::is_alphabetic) && !line.starts_with("impl"));
    items.filter(|line| !line.contains("use ")).any(|line| {
        let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        words
            .windows(2)
            .any(|pair| ["struct", "enum", "trait", "type", "fn", "const"].contains(&pair[0]) && pair[1] == name)
    })
}

fn assert_no_circle(folder: &Path) {
    let siblings = entries(folder);
    let mut needs = BTreeMap::new();
    for sibling in &siblings {
        let file = if sibling.is_dir() { sibling.join("mod.rs") } else { sibling.clone() };
        let home = |name: &String| {
            siblings.iter().find(|other| stem(other) == *name || defines(other, name)).map(|it| stem(it))
        };
        let needed: BTreeSet<_> = match &*stem(sibling) {
            // It declares all the others, so none of them may need it.
            "mod" => siblings.iter().map(|other| stem(other)).filter(|other| other != "mod").collect(),
            _ => imports(&file, "super").iter().filter_map(home).collect(),
        };
        needs.insert(stem(sibling), needed);
    }
    while let Some(leaf) =
        needs.keys().find(|name| !needs[*name].iter().any(|other| needs.contains_key(other))).cloned()
    {
        needs.remove(&leaf);
    }
    assert!(needs.is_empty(), "a circle in {}: {needs:?}", folder.display());
    siblings.iter().filter(|sibling| sibling.is_dir()).for_each(|inner| assert_no_circle(inner));
}

#[test]
fn no_files_of_a_folder_need_each_other() {
    entries(&source()).iter().filter(|path| path.is_dir()).for_each(|folder| assert_no_circle(folder));
}
