//! `sacct` does not write CSV: it pads its columns, or joins them with `|` and quotes nothing.

/// Rewrites `sacct`'s own layouts as a quoted table, line for line. Any other text is left alone.
pub(super) fn make_table(text: &mut String) {
    let lines: Vec<&str> = text.lines().take(100).collect();
    let is_job_id = |word: &str| word == "JobID" || word == "JobIDRaw";
    let Some(header) =
        lines.iter().position(|line| line.split(['|', ' ']).any(is_job_id) && !line.contains([',', ';', '\t', '"']))
    else {
        return;
    };
    let rule = lines.get(header + 1).filter(|line| line.starts_with('-') && line.chars().all(|c| c == '-' || c == ' '));
    let widths: Option<Vec<usize>> = rule.map(|rule| rule.split_whitespace().map(str::len).collect());
    let titles: Vec<&str> = lines[header].split('|').collect();
    let mut table = String::with_capacity(text.len() * 3 / 2);
    for (index, line) in text.lines().enumerate() {
        let cells = match &widths {
            _ if index < header => Vec::new(),
            Some(_) if index == header + 1 => Vec::new(),
            Some(widths) => padded_cells(line, widths),
            None => joined_cells(line, &titles),
        };
        let quoted: Vec<String> =
            cells.iter().map(|cell| format!("\"{}\"", cell.trim().replace('"', "\"\""))).collect();
        table += &quoted.join("|");
        table.push('\n');
    }
    *text = table;
}

pub(super) const PARTITION: &str = "Partition";

/// Whether `sacct`'s header has the title [`PARTITION`].
pub(super) fn has_partitions(text: &str) -> bool {
    let header = text.lines().find(|line| line.contains("JobID"));
    header.is_some_and(|header| header.split(['|', ' ']).any(|word| word == PARTITION))
}

/// Slurm pads by bytes, so a name outside ASCII still fills exactly its width.
fn padded_cells(line: &str, widths: &[usize]) -> Vec<String> {
    let mut rest = line.as_bytes();
    let cell = |&width: &usize| {
        let (cell, later) = rest.split_at(rest.len().min(width + 1));
        rest = later;
        String::from_utf8_lossy(cell).into_owned()
    };
    widths.iter().map(cell).collect()
}

/// A row with too many cells has a `|` in its free text.
fn joined_cells(line: &str, titles: &[&str]) -> Vec<String> {
    let mut cells: Vec<String> = line.split('|').map(String::from).collect();
    let free_text = ["JobName", "SubmitLine", "Constraints", "Comment"]
        .iter()
        .find_map(|name| titles.iter().position(|title| title == name));
    if let Some(first) = free_text.filter(|_| cells.len() > titles.len()) {
        let whole = cells.drain(first..=first + cells.len() - titles.len()).collect::<Vec<_>>().join("|");
        cells.insert(first, whole);
    }
    cells
}
