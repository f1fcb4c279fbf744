//! Two kinds of vector: holographic reduced representations, and a model's embeddings.

use std::f32::consts::TAU;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Angles on the unit circle. Nothing stores one, so its making is free to change.
pub(super) struct Hologram(Vec<f32>);

impl Hologram {
    /// Bundles the words, and each word bound to its successor, so that their order counts too.
    pub(super) fn of(words: &[String], dimensions: usize) -> Self {
        let mut sums = vec![(0.0, 0.0); dimensions];
        let mut bundle = |angles: &mut dyn Iterator<Item = f32>| {
            for ((sines, cosines), (sine, cosine)) in sums.iter_mut().zip(angles.map(f32::sin_cos)) {
                *sines += sine;
                *cosines += cosine;
            }
        };
        words.iter().for_each(|word| bundle(&mut atom(word)));
        for pair in words.windows(2) {
            // Binding adds angles. The shift keeps "a b" apart from "b a".
            bundle(&mut atom(&pair[0]).zip(atom(&pair[1]).skip(1)).map(|(one, next)| one + next));
        }
        Self(sums.into_iter().map(|(sines, cosines)| f32::atan2(sines, cosines)).collect())
    }

    /// 1 for the same words in the same order, and near 0 for unrelated ones.
    pub(super) fn similarity(&self, other: &Self) -> f64 {
        let sum: f32 = self.0.iter().zip(&other.0).map(|(one, other)| (one - other).cos()).sum();
        f64::from(sum) / self.0.len() as f64
    }
}

/// A word's own endless row of angles.
fn atom(word: &str) -> impl Iterator<Item = f32> {
    let mut hasher = DefaultHasher::new();
    word.hash(&mut hasher);
    std::iter::repeat_with(move || {
        hasher.write_u8(0);
        f32::from(hasher.finish() as u16) * (TAU / 65536.0)
    })
}

/// One signed byte for each dimension. Only the direction is kept, which is all that a cosine needs.
pub(super) fn packed(vector: &[f32]) -> Vec<u8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, part| largest.max(part.abs()));
    vector.iter().map(|part| ((part / largest * 127.0).round() as i8).cast_unsigned()).collect()
}

/// Of two packed vectors; 0 if they cannot be compared.
pub(super) fn cosine(one: &[u8], other: &[u8]) -> f64 {
    let dot = |one: &[u8], other: &[u8]| {
        let products =
            one.iter().zip(other).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
        f64::from(products.sum::<i32>())
    };
    if one.len() != other.len() {
        return 0.0;
    }
    dot(one, other) / (dot(one, one) * dot(other, other)).sqrt().max(1.0)
}
