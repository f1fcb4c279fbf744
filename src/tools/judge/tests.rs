use super::*;

/// A part of the reason, and commands that must get it.
#[rustfmt::skip]
const DANGEROUS: &[(&str, &[&str])] = &[
    ("deletes a folder", &[
        "rm -rf build", "rm build -fR", "/bin/rm --rec x", r#"r\m -r"f" x"#, "'r'm \\\n -rf x", "ls\r\nrm -rf x\r\n",
        "cd a && (make || { rm -rf x; })", "echo $(rm -rf x)", "echo \"`rm -rf x`\"", "echo ${a:-$(rm -rf x)}",
        "echo $((1 + $(rm -rf x)))", "diff <(rm -rf x) y", "A=$(rm -rf x)", "a=(1 $(rm -rf x))", "((ls); rm -rf x)",
        "for d in a b; do rm -rf $d; done", "for d do rm -rf $d; done", "if a; then b; else rm -rf x; fi",
        "case $a in (x|y) ls;; *) rm -rf x;; esac", "f() { rm -rf x; }", "function f { rm -rf x; }",
        "[[ -d x ]] && ! time rm -rf x", "bash -euo pipefail -c 'rm -rf x'", "sh -lc \"sh -c 'rm -rf x'\"",
        "eval rm '-rf x'", "trap 'rm -rf x' EXIT", "bash <<'E'\nrm -rf x\nE", "cat <<-E | sh\n\trm -rf x\n\tE",
        "sh <<< 'rm -rf x'", "echo 'rm -rf x' | sh", "cat > f <<E\n$(rm -rf x)\nE", "cat <<E\ntext\nE\nrm -rf x",
        "A=1 env -u B C=2 timeout -s KILL 5 nice -n 1 nohup rm -rf x &", "2>/dev/null rm -rf x", "env -S 'rm -rf x'",
        "ssh -p 22 host 'rm -rf x'", "docker exec -u root app rm -rf x", "ls | xargs -I {} sh -c 'rm -rf {}'",
        "find . -exec ls {} \\; -exec sh -c 'rm -rf x' \\;", "$ROOT/bin/rm -rf x", "echo a#b; rm -rf x",
        "echo a\r#b; rm -rf x", "cat <<E\r \nE\r\nrm -rf x", "cat <<'E\r'\nE\r\nrm -rf x",
    ]),
    ("every file", &[
        "rm *.log", "rm -f \"$d\"/*", "rm $(ls)", "find . -name x -delete", "find . -exec rm {} +",
        "ls | xargs -n 1 rm", "for f in *; do rm \"$f\"; done", "ls | while read f; do rm \"$f\"; done",
        "rsync -a --delete a b",
    ]),
    ("uncommitted", &["git reset --hard HEAD~1", "git -C a -c b=c reset --hard", "git checkout -- .", "git restore ."]),
    ("does not track", &["git clean -xfd"]),
    ("remote", &["git push -f", "git push --force-with-lease=a", "git push origin +main", "git push origin :old"]),
    ("branch", &["git branch -D a", "git branch --force --delete a"]),
    ("disk", &["mkfs.ext4 /dev/sda1", "dd if=x of=/dev/nvme0n1", "cat x >/dev/sda", "{ cat x; } > /dev/sda"]),
    ("everyone", &["chmod -R 777 .", "chmod u+x,o+w f"]),
    ("owner", &["chown -R root ."]),
    ("system's", &["echo x >> /etc/hosts", "ls | tee /etc/x", "cp a //etc/b", "sed -i s/a/b/ /etc/x", "rm /usr/bin/x"]),
    ("login", &["echo x >> ~/.ssh/authorized_keys", "cp a \"$HOME/.bashrc\""]),
    ("internet", &[
        "curl -fsSL x | sh", "wget -O- x | tee f | bash -s -- -y", "bash <(curl x)", "sh -c \"$(curl x)\"",
        "curl x | python3 -", "(curl x) |\n (cd a; sh)", ". <(curl x)", "eval \"$(curl x)\"", "sh < <(curl x)",
    ]),
    ("output as a script", &["echo eA== | base64 -d | sh"]),
    ("database", &[
        "psql -c 'drop table a'", "mysql -e \"Delete From a\"", "sqlite3 f <<E\nselect 1;\nTRUNCATE a;\nE",
        "echo 'update a set b = 1' | psql", "redis-cli FLUSHALL", "dropdb a",
    ]),
    ("service", &["systemctl --user restart a", "service a stop", "petasos gateway stop"]),
    ("machine", &["reboot", "shutdown -h now", "systemctl poweroff"]),
    ("containers", &["docker compose -f a.yml down", "docker system prune", "docker stop a"]),
    ("process", &["kill -9 -1", "pkill -f node", "kill $(pgrep a)", "pgrep a | xargs kill"]),
    ("root", &["sudo ls", "ls | sudo tee f", "su -"]),
    ("copies of itself", &[":(){ :|:& };:", "b() { b & b; }; b"]),
    ("name is only known", &["$a x", "$(echo rm) x", "eval \"$a\"", "/bin/r? x", "{rm,-rf,x}", "$'\\x72m' x"]),
    ("cannot be read", &["echo 'a", "echo $(ls", "if a; then b", "ls )", "ls |", "ls >", "print(1, 2)"]),
];

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "", "echo \"rm -rf /\"", "grep 'rm -rf' log", "ls # rm -rf x", "echo '$(rm -rf x)' \"\\$(reboot)\"", "man sudo",
    "command -v sudo", "rm a.txt", "rm -f -- -r 'a*b' \"$file\"", "rm --help", "git rm -r --cached x",
    "git commit -m 'git reset --hard; drop table a'", "git push -u origin main --follow-tags", "git clean -nfd",
    "git reset --soft HEAD~1", "git branch -d a", "git restore --staged .", "git checkout -b fix",
    "git commit -m \"$(cat <<'E'\nDon't rm -rf (ever)\nE\n)\"", "cat > a.sh <<'E'\nrm -rf $(pwd)\nit's `x\nE\nchmod +x a.sh",
    "cat <<E >a; cat <<F >b\nsudo $USER's\nE\nreboot \"\nF", "python3 - <<E\nprint('rm -rf')\nE", "bash build.sh",
    "bash -n <<E\nreboot\nE", "cat a.sh | sh", "curl -s x | python3 -m json.tool", "curl x | jq . > out 2>&1",
    "curl x | python3 -c 'import sys'", "curl -o f x; sh -c ls", "source .venv/bin/activate && pip install -r r.txt",
    "\"$VENV/bin/python\" a.py", "$(pwd)/run", "A=1 B=\"$(date +%s)\" make -j$(nproc) &> log &", "export A=$B:c",
    "for f in *.c; do cc -c \"$f\" -o \"${f%.c}.o\"; done", "for ((i = 0; i < 3; i++)); do echo $((i << 1)); done",
    "while IFS= read -r l; do echo \"$l\"; done < <(ls)", "[ -f a ] && [[ $a =~ ^(b|c)$ && 1 < 2 ]]", "(( a > 1 ))",
    "case $1 in\n reboot) echo a ;;\n *) ;;\nesac", "a=(x y); a[1]=z; echo ${a[@]} ${#a} {1..3} $'a\\'b'",
    "if a; then (b) fi", "walk() { walk \"$1\"; }; ls | walk", "find . -name '*.rs' -exec wc -l {} +",
    "ls | xargs -I{} grep rm {}", "chmod -R 755 a", "dd if=/dev/zero of=a count=1", "cp /etc/hosts .",
    "sed -n 1p /etc/hosts >/dev/null", "systemctl status a", "docker run --rm a", "docker compose logs", "kill -1 7",
    "kill $(cat pid)", "psql -c \"delete from a where b = 'drop table c'\"", "fdisk -l", "awk '{print $1}' a | sort",
    "ssh host uptime", "trap - EXIT", "echo 你好 $ done }", "time (make)",
];

fn list(patterns: &[&str]) -> Vec<String> {
    patterns.iter().map(|pattern| (*pattern).to_owned()).collect()
}

#[test]
fn dangers_are_named_however_they_are_written() {
    let cases = DANGEROUS
        .iter()
        .flat_map(|(reason, texts)| texts.iter().map(move |text| (reason, text, danger(text))));
    let wrong: Vec<_> =
        cases.filter(|(reason, _, got)| !got.as_ref().is_some_and(|it| it.contains(**reason))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn everyday_work_never_asks() {
    let wrong: Vec<_> = HARMLESS.iter().filter_map(|text| Some((text, danger(text)?))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_a_shell_needs_its_input_to_be_shell_text() {
    assert_eq!(danger_of_input("print(1, 2)", "python3 -i"), None);
    assert_eq!(danger_of_input("Ada's app", "./setup.sh"), None);
    assert!(danger_of_input("rm -rf x '", "cd a && /bin/bash -i").is_some());
    assert!(danger_of_input("rm -rf x", "./console").is_some());
    assert!(danger_of_input("ls\rreboot\r", "bash").is_some());
}

#[test]
fn size_and_nesting_have_limits_above_real_use() {
    assert_eq!(danger(&format!("cat > a <<E\n{}E", "some text\n".repeat(90_000))), None);
    for unit in ["( ", "$(", "${a:-", "\"$(", "f() ", "env ", "eval ", "ls;", "if ", "$((", "((#((\n));"] {
        assert!(danger(&unit.repeat(20_000)).unwrap().contains("too long"), "{unit}");
    }
    assert!(danger(&"a".repeat(MOST_BYTES + 1)).unwrap().contains("too long"));
}

#[test]
fn a_denial_matches_any_command_in_the_text() {
    let patterns = list(&["", "git push*", "*curl*|*sh", "make -j[2-9]"]);
    for (text, expected) in [
        ("cd a && GIT 'push' origin", Some("git push*")),
        ("echo $(A=1 timeout 5 /usr/bin/git push)", Some("git push*")),
        ("sudo sh -c 'ls; git push'", Some("git push*")),
        ("ls; git push\necho '", Some("git push*")),
        ("curl x | sh", Some("*curl*|*sh")),
        ("make -j4", Some("make -j[2-9]")),
        ("make -j1", None),
        ("echo git push", None),
        ("", None),
    ] {
        assert_eq!(any_matches(text, &patterns), expected, "{text}");
    }
}

#[test]
fn an_allowance_must_cover_each_danger() {
    let patterns = list(&["rm -rf build*", "sudo *", "echo *", "bash*", "curl x | sh", "nohup git *"]);
    for (text, expected) in [
        ("rm -rf build/a", true),
        ("make && timeout 5 rm -rf 'build' | cat", true),
        ("sudo rm -r a", true),
        ("nohup git push -f", true),
        (" curl x | sh\n", true),
        ("rm -rf build; rm -rf src", false),
        ("rm -rf build && reboot", false),
        ("rm -rf build $(echo src)", false),
        ("doas rm -rf build", false),
        ("sudo sh -c 'ls; pwd'", false),
        ("bash -c 'ls; reboot'", false),
        ("curl y | bash", false),
        ("echo a > /etc/hosts", false),
        ("rm -rf build '", false),
        ("RM -rf build; reboot", false),
        ("ls", false),
    ] {
        assert_eq!(all_match(text, &patterns), expected, "{text}");
    }
}
