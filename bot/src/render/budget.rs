//! Makes a page fit, by leaving out the least important things first.

/// The most that a page may take, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Also a check's text. GitHub's unit is not documented, and bytes are the strictest.
    Comment,
    StepSummary,
    Whole,
}

/// How much a page shows. Every list and every text on a page is bounded by one of these or by a constant.
#[derive(Clone, Copy, Debug)]
pub(super) struct Detail {
    pub line_width: usize,
    /// Attribute lines for each resource that is created.
    pub create_lines: usize,
    /// Attribute lines for each resource that is changed or replaced.
    pub update_lines: usize,
    /// For each stack: creates, updates, Unknowns and warnings.
    pub mild_rows: usize,
    /// For each stack: destroys, replacements, IAM statements and errors.
    pub severe_rows: usize,
    /// The names of like changes that destroy nothing.
    pub group_names: usize,
    pub stack_sections: usize,
    pub table_rows: usize,
    /// The items of a list within a sentence.
    pub in_sentence: usize,
    /// Whether anything is left out that a bigger page would show.
    pub is_cut: bool,
}

impl Detail {
    const WHOLE: Self = Self {
        line_width: usize::MAX,
        create_lines: usize::MAX,
        update_lines: usize::MAX,
        mild_rows: usize::MAX,
        severe_rows: usize::MAX,
        group_names: usize::MAX,
        stack_sections: usize::MAX,
        table_rows: usize::MAX,
        in_sentence: 6,
        is_cut: false,
    };
}

/// Each step keeps the cuts of those before it.
const CUTS: [fn(&mut Detail); 15] = [
    |d| (d.line_width, d.create_lines, d.update_lines, d.is_cut) = (400, 60, 200, true),
    |d| (d.line_width, d.create_lines, d.update_lines) = (200, 12, 40),
    |d| (d.create_lines, d.group_names) = (0, 48),
    |d| d.mild_rows = 200,
    |d| (d.mild_rows, d.update_lines) = (50, 12),
    |d| (d.mild_rows, d.update_lines) = (10, 4),
    |d| d.mild_rows = 0,
    |d| (d.severe_rows, d.table_rows) = (400, 200),
    |d| (d.severe_rows, d.stack_sections) = (150, 60),
    |d| (d.severe_rows, d.stack_sections, d.table_rows) = (60, 30, 100),
    |d| (d.severe_rows, d.stack_sections) = (20, 15),
    |d| (d.severe_rows, d.stack_sections, d.table_rows, d.in_sentence) = (8, 8, 30, 3),
    |d| (d.severe_rows, d.stack_sections, d.table_rows) = (3, 3, 10),
    |d| (d.severe_rows, d.stack_sections, d.table_rows, d.in_sentence) = (1, 1, 3, 1),
    |d| (d.stack_sections, d.table_rows) = (0, 0),
];

pub(super) fn fit(size: Size, draw: impl Fn(&Detail) -> String) -> String {
    let limit = match size {
        Size::Comment => 65_000,
        // A run may write a plan and a result, and GitHub drops a summary above 1 MiB whole.
        Size::StepSummary => 480_000,
        Size::Whole => usize::MAX,
    };
    let mut detail = Detail::WHOLE;
    let mut page = draw(&detail);
    for cut in CUTS {
        if page.len() <= limit {
            break;
        }
        cut(&mut detail);
        page = draw(&detail);
    }
    page
}
