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
    /// For each stack: how many creates have their attributes at all.
    pub creates_in_full: usize,
    /// Attribute lines for each resource that is changed.
    pub update_lines: usize,
    /// The same, for a risky change: one that destroys, or has a finding.
    pub risky_lines: usize,
    /// For each of a stack's tables: orphans, IAM statements and Unknowns.
    pub side_rows: usize,
    /// For each stack: creates, updates and warnings.
    pub mild_rows: usize,
    /// For each stack: risky changes and errors. Also the findings that the boxes have no room for.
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
    pub const WHOLE: Self = Self {
        line_width: usize::MAX,
        create_lines: usize::MAX,
        creates_in_full: usize::MAX,
        update_lines: usize::MAX,
        risky_lines: usize::MAX,
        side_rows: usize::MAX,
        mild_rows: usize::MAX,
        severe_rows: usize::MAX,
        group_names: usize::MAX,
        stack_sections: usize::MAX,
        table_rows: usize::MAX,
        in_sentence: 6,
        is_cut: false,
    };
}

type Knob = fn(&mut Detail) -> &mut usize;

/// Each cut turns one knob down, at most as far as its number, and keeps the cuts before it.
const CUTS: [(Knob, usize); 30] = [
    (|d| &mut d.line_width, 400),
    (|d| &mut d.create_lines, 60),
    (|d| &mut d.update_lines, 200),
    (|d| &mut d.side_rows, 10),
    (|d| &mut d.create_lines, 24),
    (|d| &mut d.creates_in_full, 0),
    (|d| &mut d.group_names, 48),
    (|d| &mut d.side_rows, 3),
    (|d| &mut d.line_width, 200),
    (|d| &mut d.update_lines, 4),
    (|d| &mut d.risky_lines, 200),
    (|d| &mut d.mild_rows, 0),
    (|d| &mut d.table_rows, 200),
    (|d| &mut d.risky_lines, 4),
    (|d| &mut d.severe_rows, 150),
    (|d| &mut d.stack_sections, 60),
    (|d| &mut d.table_rows, 100),
    (|d| &mut d.severe_rows, 20),
    (|d| &mut d.stack_sections, 15),
    (|d| &mut d.table_rows, 30),
    (|d| &mut d.in_sentence, 3),
    (|d| &mut d.severe_rows, 3),
    (|d| &mut d.stack_sections, 3),
    (|d| &mut d.table_rows, 3),
    (|d| &mut d.side_rows, 1),
    (|d| &mut d.in_sentence, 1),
    (|d| &mut d.severe_rows, 1),
    (|d| &mut d.stack_sections, 1),
    (|d| &mut d.table_rows, 0),
    (|d| &mut d.stack_sections, 0),
];

/// No page has room for more of anything than this.
const HIGHEST: usize = 1 << 14;

pub(super) fn fit(size: Size, draw: impl Fn(&Detail) -> String) -> String {
    let limit = match size {
        Size::Comment => 65_000,
        // A run may write a plan and a result, and GitHub drops a summary above 1 MiB whole.
        Size::StepSummary => 480_000,
        Size::Whole => usize::MAX,
    };
    let whole = draw(&Detail::WHOLE);
    if whole.len() <= limit {
        return whole;
    }
    drop(whole);
    // Each draw takes time in line with the plan, so the cuts are not tried one by one.
    let (mut too_few, mut enough, mut page) = (0, CUTS.len(), None);
    while too_few + 1 < enough {
        let between = too_few.midpoint(enough);
        match draw(&after_cuts(between)) {
            shorter if shorter.len() <= limit => (page, enough) = (Some(shorter), between),
            _ => too_few = between,
        }
    }
    let mut page = page.unwrap_or_else(|| draw(&after_cuts(enough)));
    // The cut that makes it fit goes only as far as it must, so that the room is used.
    let (mut detail, (knob, lowest)) = (after_cuts(too_few), CUTS[too_few]);
    let (mut fits, mut too_many) = (lowest, HIGHEST.min(*knob(&mut detail)));
    while page.len() <= limit - limit / 50 && fits + 1 < too_many {
        let between = fits.midpoint(too_many).min(4 * fits + 16);
        *knob(&mut detail) = between;
        match draw(&detail) {
            fuller if fuller.len() <= limit => (page, fits) = (fuller, between),
            _ => too_many = between,
        }
    }
    page
}

fn after_cuts(count: usize) -> Detail {
    let mut detail = Detail { is_cut: true, ..Detail::WHOLE };
    CUTS[..count].iter().for_each(|(knob, lowest)| *knob(&mut detail) = *lowest);
    detail
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn whichever_cut_it_takes_a_page_fills_its_room_after_few_draws() {
        for (knob, lowest) in CUTS {
            let (draws, room) = (Cell::new(0), lowest + 1);
            let page = fit(Size::Comment, |detail| {
                draws.set(draws.get() + 1);
                ".".repeat((*knob(&mut { *detail })).min(room + 1) * (65_000 / room) + 65_000 % room)
            });
            assert!((63_700..=65_000).contains(&page.len()), "{} bytes for {room}", page.len());
            assert!(draws.get() <= 16, "{} draws for {room}", draws.get());
        }
    }
}
