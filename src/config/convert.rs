//! The types that a setting can be read as.
//!
//! A complaint says what to write and never repeats the value, which may be a misplaced secret.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::Value as Json;
use strum::VariantNames;
use url::Url;

use super::files::{expand_tilde, trim_unseen};
use super::tree::{Kind, Value};
use crate::domain::{UnknownZone, Zone};

/// Ten years, so that adding a duration to a clock cannot overflow.
const MAX_SECONDS: f64 = 315_360_000.0;

pub(crate) enum Misfit {
    /// A list or map where this was wanted. Another reader of the same key may accept it.
    Shape(&'static str),
    Content(String),
}

pub(crate) trait Setting: Sized {
    const SECRET: bool = false;

    fn convert(value: &Value) -> Result<Self, Misfit>;
}

/// How one value is to be read.
pub(super) struct Reader<'r, T> {
    pub(super) secret: bool,
    pub(super) convert: &'r dyn Fn(&Value) -> Result<T, Misfit>,
}

impl<'r, T> Reader<'r, T> {
    pub(super) fn new(convert: &'r dyn Fn(&Value) -> Result<T, Misfit>) -> Self {
        Self { secret: false, convert }
    }

    pub(super) fn typed() -> Self
    where
        T: Setting + 'r,
    {
        Self { secret: T::SECRET, convert: &T::convert }
    }
}

fn scalar(value: &Value) -> Result<&str, Misfit> {
    value.text().ok_or(Misfit::Shape("a single value"))
}

fn parsed<T>(value: &Value, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Misfit> {
    parse(scalar(value)?.trim()).ok_or_else(|| Misfit::Content(format!("must be {wanted}")))
}

fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// `128_000` and `90.0` are whole numbers too. `1.000` is not: it may mean a thousand.
fn whole<T: FromStr>(text: &str) -> Option<T> {
    text.strip_suffix(".0").unwrap_or(text).replace('_', "").parse().ok()
}

fn decimal(text: &str) -> Option<f64> {
    text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite())
}

pub(super) fn bounded(value: &Value, range: &RangeInclusive<u64>) -> Result<u64, Misfit> {
    let wanted = format!("a whole number from {} to {}", range.start(), range.end());
    parsed(value, &wanted, |text| whole(text).filter(|number| range.contains(number)))
}

pub(super) fn choice<E: FromStr + VariantNames>(value: &Value) -> Result<E, Misfit> {
    let named = |text: &str| {
        let listed = E::VARIANTS.iter().find(|name| name.eq_ignore_ascii_case(text));
        listed.map_or_else(|| text.to_lowercase().parse(), |name| name.parse()).ok()
    };
    // Tools that rewrite YAML 1.1 turn a bare `off` into `false`.
    let switched = |text: &str| named(if flag(text)? { "on" } else { "off" });
    parsed(value, &format!("one of: {}", E::VARIANTS.join(", ")), |text| {
        named(text).or_else(|| switched(text))
    })
}

macro_rules! whole_numbers {
    ($($number:ty: $wanted:literal),*) => {$(
        impl Setting for $number {
            fn convert(value: &Value) -> Result<Self, Misfit> {
                parsed(value, $wanted, whole)
            }
        }
    )*};
}

whole_numbers!(
    u16: "a whole number from 0 to 65535",
    u32: "a whole number from 0 to 4294967295",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more",
    i64: "a whole number"
);

impl Setting for String {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        scalar(value).map(str::to_owned)
    }
}

impl Setting for SecretString {
    const SECRET: bool = true;

    fn convert(value: &Value) -> Result<Self, Misfit> {
        Ok(scalar(value)?.trim().into())
    }
}

impl Setting for bool {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        parsed(value, "true or false", flag)
    }
}

impl Setting for f64 {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        parsed(value, "a number, such as 0.5", decimal)
    }
}

impl Setting for Duration {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        parsed(value, "a number of seconds without a unit, from 0 to ten years", |text| {
            Duration::try_from_secs_f64(decimal(text).filter(|seconds| *seconds <= MAX_SECONDS)?).ok()
        })
    }
}

impl Setting for PathBuf {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        parsed(value, "a full path, since HOME is not set", |text| expand_tilde(Path::new(text)))
    }
}

impl Setting for Url {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        // `localhost:8080` parses, as the scheme `localhost` without a host.
        parsed(value, "a full URL, such as https://example.com/v1", |text| {
            Url::parse(text).ok().filter(Url::has_host)
        })
    }
}

impl Setting for Zone {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        scalar(value)?.parse().map_err(|error: UnknownZone| Misfit::Content(error.to_string()))
    }
}

impl Setting for Vec<String> {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        let misfit = || Misfit::Shape("a list of single values, or text with commas between them");
        match &value.kind {
            Kind::List(items) => {
                let written = items.iter().filter(|item| !matches!(item.kind, Kind::Null));
                written.map(|item| item.text().map(str::to_owned).ok_or_else(misfit)).collect()
            }
            Kind::Scalar { text, .. } => Ok(serde_json::from_str(text).unwrap_or_else(|_| {
                let unbracketed = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
                let numbers =
                    unbracketed.filter(|list| list.split(',').all(|item| item.trim().parse::<i64>().is_ok()));
                let items = numbers.unwrap_or(text).split(',').map(trim_unseen);
                items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
            })),
            Kind::Null | Kind::Map(_) => Err(misfit()),
        }
    }
}

impl Setting for Json {
    fn convert(value: &Value) -> Result<Self, Misfit> {
        Ok(json(value))
    }
}

fn json(value: &Value) -> Json {
    match &value.kind {
        Kind::Null => Json::Null,
        Kind::Scalar { text, bare: true, .. } => {
            let number = text.parse().ok().map(Json::Number);
            number.or_else(|| flag(text).map(Json::Bool)).unwrap_or_else(|| text.as_str().into())
        }
        Kind::Scalar { text, .. } => text.as_str().into(),
        Kind::List(items) => items.iter().map(json).collect(),
        Kind::Map(entries) => entries.iter().map(|(name, value)| (name.clone(), json(value))).collect(),
    }
}
