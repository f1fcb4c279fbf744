//! Feeds inputs to a fuzz target: a few seeded ones under `cargo test`, and libFuzzer's under `fuzz/run`.
//!
//! Each crate with a target includes this file in its tests, so a target can reach private code.

use std::ffi::{CString, c_char, c_int, c_long};
use std::sync::OnceLock;
use std::{env, fs, panic, slice};

/// Takes a byte for the choices that are not text, such as a limit, and panics if a property fails.
type Check = Box<dyn Fn(u8, &str) + Send + Sync + panic::RefUnwindSafe>;

/// Set by `fuzz/run` for the compiler. Without it, nothing of libFuzzer is linked.
const WITH_LIBFUZZER: bool = option_env!("PETASOS_LIBFUZZER").is_some();
const SEEDED_INPUTS: usize = 200;
const MOST_WORDS: usize = 40;
/// In a shorter run, the cost of growing buffers can hide how the rest grows.
const TELLING_MICROSECONDS: c_long = 30_000;

static CHECK: OnceLock<Check> = OnceLock::new();

/// `words` are what the seeded inputs are made of, and libFuzzer's dictionary.
pub(crate) fn run(words: &[&str], check: impl Fn(u8, &str) + Send + Sync + panic::RefUnwindSafe + 'static) {
    if WITH_LIBFUZZER {
        let grows = env::var_os("FUZZ_GROWTH").is_some();
        CHECK.get_or_init(|| {
            if grows {
                Box::new(move |choice, text| check_growth(&check, choice, text))
            } else {
                Box::new(check)
            }
        });
        libfuzzer(words);
    } else {
        for (choice, text) in seeded(words) {
            assert!(panic::catch_unwind(|| check(choice, &text)).is_ok(), "failed on {choice} and {text:?}");
        }
    }
}

fn seeded(words: &[&str]) -> impl Iterator<Item = (u8, String)> {
    let mut state = 1_u64;
    let mut below = move |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    (0..SEEDED_INPUTS).map(move |count| {
        let length = 1 + count * MOST_WORDS / SEEDED_INPUTS;
        (below(256) as u8, (0..length).map(|_| words[below(words.len())]).collect())
    })
}

/// Repeats each half of `text`, which gives both long rows and deep nesting.
fn check_growth(check: &dyn Fn(u8, &str), choice: u8, text: &str) {
    let (opening, closing) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let cost = |bytes: usize| {
        let times = bytes / text.len().max(1);
        let (long, start) = (opening.repeat(times) + &closing.repeat(times), clock());
        check(choice, &long);
        (clock() - start).max(1)
    };
    // Four times the text costs four times as much if all is well, and sixteen times if it is quadratic.
    let is_steep = |before: c_long, after: c_long| after > 7 * before;
    let mut costs = Vec::new();
    for bytes in (0..6).map(|step| 1024 << (2 * step)) {
        costs.push(cost(bytes));
        match costs[..] {
            [.., last] if last < TELLING_MICROSECONDS => {}
            [.., before, last] if !is_steep(before, last) => return,
            [.., first, second, last] if is_steep(first, second) && last > 10 * TELLING_MICROSECONDS => {
                panic!("the time grows faster than the text: {costs:?} µs for 1, 4, 16 KiB and so on")
            }
            _ => {}
        }
    }
}

#[allow(unsafe_code)]
unsafe extern "C" {
    /// Processor time, which other programs do not lengthen.
    safe fn clock() -> c_long;
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *mut *const c_char,
        test: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// The test's arguments after `--` go to libFuzzer. The working folder is the target's own.
#[allow(unsafe_code)]
#[inline]
fn libfuzzer(words: &[&str]) {
    let escaped = |word: &str| word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let entries = words.iter().filter(|word| word.len() <= 64).map(|word| format!("\"{}\"\n", escaped(word)));
    fs::write("words", entries.collect::<String>()).unwrap();
    for (number, (choice, text)) in seeded(words).enumerate() {
        fs::write(format!("corpus/seed-{number}"), [&[choice], text.as_bytes()].concat()).unwrap();
    }
    let given = env::args().skip_while(|argument| argument != "--").skip(1);
    let arguments = ["fuzz", "-dict=words"].map(String::from).into_iter().chain(given);
    let arguments: Vec<CString> = arguments.map(|argument| CString::new(argument).unwrap()).collect();
    let mut pointers: Vec<*const c_char> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    let (mut count, mut first) = (pointers.len() as c_int, pointers.as_mut_ptr());
    // SAFETY: the arguments outlive the call.
    assert_eq!(unsafe { LLVMFuzzerRunDriver(&mut count, &mut first, test_one) }, 0);
}

#[allow(unsafe_code)]
#[inline]
unsafe extern "C" fn test_one(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer hands over `size` bytes, at an address that is never null.
    let Some((&choice, text)) = unsafe { slice::from_raw_parts(data, size) }.split_first() else { return 0 };
    let text = String::from_utf8_lossy(text);
    if panic::catch_unwind(|| CHECK.get().unwrap()(choice, &text)).is_err() {
        eprintln!("failed on {choice} and {text:?}");
        std::process::abort();
    }
    0
}
