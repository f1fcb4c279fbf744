//! A bound on what a parser may read before it hands over its next item.

use std::cell::Cell;
use std::io::{self, Read};

pub(super) struct Rationed<'a, R> {
    pub(super) reader: R,
    /// In bytes. The caller fills it again for each item.
    pub(super) room: &'a Cell<usize>,
    /// The error once the room is used up.
    pub(super) excess: &'static str,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.room.set(self.room.get().checked_sub(length).ok_or_else(|| io::Error::other(self.excess))?);
        Ok(length)
    }
}
