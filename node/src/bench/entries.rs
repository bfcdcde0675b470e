//! Keys are numbers, and a value can be checked from its key's number alone.

use std::ops::{Deref, Range};

use super::Distribution;

/// YCSB's skew.
const ZIPF_EXPONENT: f64 = 0.99;

/// Draws the numbers of keys.
#[derive(Debug)]
pub struct Keys {
    count: u32,
    /// For a Zipfian draw: the integral of the density at its two ends.
    zipf: Option<Range<f64>>,
    rng: fastrand::Rng,
}

impl Keys {
    /// Numbers below `count`.
    pub fn new(count: u32, distribution: Distribution) -> Self {
        let integral = |rank: f64| rank.powf(1.0 - ZIPF_EXPONENT);
        let zipf = (distribution == Distribution::Zipfian).then(|| integral(0.5)..integral(f64::from(count) + 0.5));
        Self { count, zipf, rng: fastrand::Rng::new() }
    }

    /// The next number.
    pub fn draw(&mut self) -> u32 {
        let Some(Range { start: low, end: high }) = self.zipf else { return self.rng.u32(..self.count) };
        let rank = (low + self.rng.f64() * (high - low)).powf(1.0 / (1.0 - ZIPF_EXPONENT));
        (rank.round() as u32).clamp(1, self.count) - 1
    }
}

/// The 16 bytes of a key, such as `key:000000000042`.
#[derive(Clone, Copy, Debug)]
pub struct KeyText([u8; 16]);

impl KeyText {
    /// The key with this number.
    pub fn of(mut number: u32) -> Self {
        let mut text = *b"key:000000000000";
        for digit in text[6..].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        Self(text)
    }
}

impl Deref for KeyText {
    type Target = str;

    fn deref(&self) -> &str {
        str::from_utf8(&self.0).expect("digits are ASCII")
    }
}

/// Makes and checks values. Each is a random word, then words that follow from it and the key.
#[derive(Debug)]
pub struct Values {
    value: Vec<u8>,
    rng: fastrand::Rng,
}

impl Values {
    /// For values of this length, which is at least 16.
    pub fn new(bytes: u32) -> Self {
        Self { value: vec![0; bytes as usize], rng: fastrand::Rng::new() }
    }

    /// A new value for this key.
    pub fn make(&mut self, key: u32) -> &[u8] {
        let first = self.rng.u64(..);
        let (words, _) = self.value.as_chunks_mut();
        words.iter_mut().zip(Self::words(first, key)).for_each(|(word, wanted)| *word = wanted);
        &self.value
    }

    /// Whether [`make`](Self::make) could have given `value` for this key.
    pub fn fits(&self, key: u32, value: &[u8]) -> bool {
        let (words, rest) = value.as_chunks();
        let Some(first) = words.first().filter(|_| value.len() == self.value.len()) else { return false };
        let wanted = Self::words(u64::from_le_bytes(*first), key);
        words.iter().zip(wanted).fold(true, |same, (word, wanted)| same & (*word == wanted))
            && rest.iter().all(|&byte| byte == 0)
    }

    fn words(first: u64, key: u32) -> impl Iterator<Item = [u8; 8]> {
        (0_u64..).map(move |index| first.wrapping_add(index * (u64::from(key) + 1)).to_le_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_fits_only_its_own_key_and_only_whole() {
        let mut values = Values::new(100);
        let value = values.make(7).to_vec();
        assert!(values.fits(7, &value));
        assert!(!values.fits(8, &value) && !values.fits(7, &value[..96]));
        for place in 0..value.len() {
            let mut damaged = value.clone();
            damaged[place] ^= 1;
            assert!(!values.fits(7, &damaged), "byte {place}");
        }
    }

    #[test]
    fn zipfian_keys_fall_off_with_their_rank() {
        let mut keys = Keys { rng: fastrand::Rng::with_seed(1), ..Keys::new(1000, Distribution::Zipfian) };
        let mut counts = [0_u32; 1000];
        (0..1_000_000).for_each(|_| counts[keys.draw() as usize] += 1);
        let ratio = f64::from(counts[9]) / f64::from(counts[99]);
        assert!((9.0..11.0).contains(&ratio) && counts[999] > 0, "{ratio}");
        assert_eq!(&*KeyText::of(u32::MAX), "key:004294967295");
    }
}
