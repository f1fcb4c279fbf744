//! Entries of the tar files that are made of a home.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use tar::{Builder, EntryType, Header, HeaderMode};

pub(crate) fn append_file(archive: &mut Builder<impl Write>, path: &Path, file: File) -> io::Result<()> {
    let (metadata, mut header) = (file.metadata()?, Header::new_gnu());
    header.set_metadata_in_mode(&metadata, HeaderMode::Complete);
    // Exactly the announced size, even if the file grows or shrinks meanwhile.
    archive.append_data(&mut header, path, file.chain(io::repeat(0)).take(metadata.len()))
}

pub(crate) fn header(kind: EntryType, mode: u32, changed: i64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode & 0o777);
    header.set_mtime(changed.max(0).unsigned_abs());
    header.set_size(0);
    header.set_uid(0);
    header.set_gid(0);
    header
}
