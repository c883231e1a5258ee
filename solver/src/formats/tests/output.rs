use std::{fs, io};

use super::*;
use crate::formats::answer_rows::answer;
use crate::formats::{OutputFile, write_csv};
use crate::model::{Job, Node, Outcome, Placement};

#[test]
fn names_stay_text_and_read_back_the_same() {
    let names = ["=1+1", "+x", "-x", "@x", "\t=x", " =x", "'x", "x ", "a,\"b\"\nc", "# x", "007"];
    let problem = Problem::new(vec![Node::new("=node", 1, 1)], names.map(|name| Job::new(name, 0, 0)).into()).unwrap();
    let outcomes = names.map(|_| Outcome::Placed(vec![Placement { node: 0, gpu_indices: Vec::new() }]));
    let mut bytes = Vec::new();
    write_csv(&mut bytes, &problem, &outcomes, None).unwrap();

    for record in csv::Reader::from_reader(&bytes[..]).records() {
        assert!(record.unwrap().iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
    }
    let rows = answer(&Source::decode(bytes, None).unwrap()).unwrap().value.rows;
    assert_eq!(rows.iter().map(|row| row.job.as_str()).collect::<Vec<_>>(), names);
    assert_eq!(rows[0].node.as_deref(), Some("=node"));
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    fs::write(&path, "old").unwrap();
    let half_written =
        |writer: &mut dyn io::Write| writer.write_all(&[0; 1 << 20]).and(Err(io::ErrorKind::StorageFull.into()));
    assert!(OutputFile::new(&path, &[]).unwrap().write(half_written).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_write_follows_links_and_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let (link, file) = (folder.path().join("link"), folder.path().join("file"));
    symlink("file", &link).unwrap();
    let write =
        |text: &str| OutputFile::new(&link, &[]).unwrap().write(|writer| writer.write_all(text.as_bytes())).unwrap();
    write("first");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    write("second");
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&file).unwrap(), "second");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(refusal(OutputFile::new(&link, &[&file])).code, "unwritable_file");
}
