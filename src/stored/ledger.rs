//! What has been learnt about checksums.
//!
//! Tasks read a segment in pieces and report each piece's CRC. The ledger chains the pieces, so any job that
//! happens to read a whole segment verifies it, and every later job sees the verdict.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::replicas::Settled;
use super::segment::Location;
use super::{Cells, Checksum, Segment};
use crate::storage::File;
use crate::{Error, Result, error};

/// Whether some data can be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Integrity {
    /// It matches its checksum.
    Verified,
    /// Its format has no checksum.
    NoChecksum,
    /// It is part of a large segment that has not been read whole.
    Unchecked,
    /// It fails its checksum, or some of it is missing.
    Damaged(Error),
}

impl Integrity {
    /// The name in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::NoChecksum => "no-checksum",
            Self::Unchecked => "unchecked",
            Self::Damaged(_) => "damaged",
        }
    }

    /// What to call it.
    pub fn label(&self) -> &'static str {
        match self {
            Self::NoChecksum => "stored without a checksum",
            Self::Unchecked => "not yet checked",
            _ => self.name(),
        }
    }

    /// The worse of the two.
    pub fn and(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Damaged(_), _) | (_, Self::Verified) | (Self::Unchecked, Self::NoChecksum) => self,
            _ => other,
        }
    }

    /// An error if the data is known to be damaged.
    pub fn require_undamaged(self) -> Result<()> {
        if let Self::Damaged(reason) = self { Err(reason) } else { Ok(()) }
    }
}

/// The checksum of one part of a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    place: Location,
    range: Range<u64>,
    kind: Checksum,
    crc: Result<u32>,
}

#[derive(Debug, Default)]
struct Account {
    /// The checksum of the segment's first so many bytes. Several jobs may be reading it at once.
    prefixes: HashMap<u64, u32>,
    /// The checksum of all of it, or why it makes no sense.
    whole: Option<Result<u32>>,
}

/// The checksums seen so far.
#[derive(Debug, Default)]
pub struct Ledger {
    accounts: RefCell<HashMap<Location, Account>>,
    journal: Option<RefCell<Vec<Piece>>>,
    pub(super) settled: Rc<RefCell<Settled>>,
}

impl Ledger {
    /// A ledger for one task, which also keeps its pieces for [`Ledger::take_journal`].
    pub(crate) fn for_task() -> Self {
        Self { journal: Some(RefCell::default()), ..Self::default() }
    }

    /// The pieces recorded, to be passed to the job's ledger.
    pub(crate) fn take_journal(&self) -> Vec<Piece> {
        self.journal.as_ref().map(RefCell::take).unwrap_or_default()
    }

    pub(super) fn record(&self, segment: &Segment, range: Range<u64>, crc: u32) {
        if !range.is_empty() && segment.checksum.stated().is_some() {
            self.add(Piece { place: segment.location(), range, kind: segment.checksum, crc: Ok(crc) });
        }
    }

    /// Notes that the segment's content makes no sense, and gives the full error.
    pub(super) fn condemn(&self, segment: &Segment, what: Error) -> Error {
        self.add(Piece {
            place: segment.location(),
            range: 0..segment.len,
            kind: segment.checksum,
            crc: Err(what.clone()),
        });
        segment.damaged(what)
    }

    /// Forgets the verdicts on `files`, whose bytes may have been another version's.
    pub(super) fn forget(&self, files: &HashSet<&File>) {
        self.accounts.borrow_mut().retain(|(file, ..), _| !files.contains(file));
    }

    /// Takes over the verdicts of `other`.
    pub(crate) fn absorb(&self, other: &Self) {
        let verdicts = other.accounts.take().into_iter().filter(|(_, account)| account.whole.is_some());
        self.accounts.borrow_mut().extend(verdicts);
    }

    /// How many segments it knows of.
    pub(crate) fn segments(&self) -> usize {
        self.accounts.borrow().len()
    }

    /// Adds a piece. The pieces of one reading must come in order.
    pub fn add(&self, piece: Piece) {
        let mut accounts = self.accounts.borrow_mut();
        let account = accounts.entry(piece.place.clone()).or_default();
        let is_known = piece.range == (0..piece.place.2) && account.whole.as_ref() == Some(&piece.crc);
        if !is_known && let Some(journal) = &self.journal {
            journal.borrow_mut().push(piece.clone());
        }
        let Piece { place: (.., len), range, kind, crc } = piece;
        let crc = match (crc, account.prefixes.get(&range.start)) {
            (crc, _) if range.start == 0 => crc,
            (Ok(crc), Some(before)) => Ok(kind.combine(*before, crc, range.end - range.start)),
            _ => return,
        };
        match crc {
            Ok(crc) if range.end < len => _ = account.prefixes.insert(range.end, crc),
            whole => *account = Account { prefixes: HashMap::default(), whole: Some(whole) },
        }
    }

    /// What is known of one segment.
    pub(crate) fn of_segment(&self, segment: &Segment) -> Integrity {
        if let Some(fault) = segment.fault() {
            return Integrity::Damaged(fault);
        }
        let accounts = self.accounts.borrow();
        let found = accounts.get(&segment.location()).and_then(|account| account.whole.as_ref());
        match (segment.checksum.stated(), found) {
            (_, Some(Err(what))) => Integrity::Damaged(segment.damaged(what.clone())),
            _ if segment.checksum == Checksum::None => Integrity::NoChecksum,
            (Some(expected), Some(Ok(crc))) if segment.checksum.as_stated(*crc) != expected => {
                let found = segment.checksum.as_stated(*crc);
                Integrity::Damaged(
                    segment.damaged(error!(Damaged, "expected checksum {expected:08x}, found {found:08x}")),
                )
            }
            (Some(_), None) if segment.len > 0 => Integrity::Unchecked,
            _ => Integrity::Verified,
        }
    }

    /// What is known of the elements in `range` of `cells`.
    pub(crate) fn of_range(&self, cells: &Cells, range: Range<u64>) -> Integrity {
        let of_leaf = |leaf: &Cells| match (leaf.leaf_fault(), leaf.segment()) {
            (Some(fault), _) => Integrity::Damaged(fault),
            (None, Some(segment)) => self.of_segment(segment),
            (None, None) if leaf.leaf_segments().is_empty() => Integrity::Verified,
            (None, None) => Integrity::NoChecksum,
        };
        cells.leaves(range).into_iter().map(of_leaf).fold(Integrity::Verified, Integrity::and)
    }

    /// What is known of all of `cells`.
    pub fn of(&self, cells: &Cells) -> Integrity {
        self.of_range(cells, 0..cells.len)
    }
}
