//! Scroll arithmetic for lists that are longer than an element can be tall.

use std::ops::Range;

/// Well under every browser's cap on an element's size, which is near 17.9 million pixels in Firefox.
const LONGEST_PX: f64 = 8_000_000.0;

/// Equal cells along one direction of a viewport.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub count: u64,
    pub cell_px: f64,
    pub viewport_px: f64,
}

impl Axis {
    /// With cells grown to fill the viewport, unless all fit. A number that is cut at the edge reads as another.
    pub fn filling(self) -> Self {
        let grown = (self.viewport_px / self.fitting() as f64 - 0.01).max(self.cell_px);
        Self { cell_px: if self.count > self.fitting() { grown } else { self.cell_px }, ..self }
    }

    /// How many cells fit whole.
    pub fn fitting(self) -> u64 {
        ((self.viewport_px / self.cell_px) as u64).max(1)
    }

    /// The first cell when scrolled to the end.
    pub fn last_first(self) -> u64 {
        self.count.saturating_sub(self.fitting())
    }

    /// How far the scroll bar travels.
    pub fn travel_px(self) -> f64 {
        (self.last_first() as f64 * self.cell_px).min(LONGEST_PX)
    }

    /// Whether a pixel of travel is more than a pixel of content.
    pub fn is_compressed(self) -> bool {
        self.travel_px() == LONGEST_PX
    }

    /// The first cell at a scroll offset. Browsers round offsets, so the last pixel counts as the end.
    pub fn first_at(self, offset_px: f64) -> u64 {
        if offset_px >= self.travel_px() - 1.0 {
            self.last_first()
        } else {
            (offset_px / self.travel_px() * self.last_first() as f64).round() as u64
        }
    }

    /// The scroll offset of a first cell.
    pub fn offset_of(self, first: u64) -> f64 {
        first as f64 / self.last_first().max(1) as f64 * self.travel_px()
    }

    /// The nearest first cell to `first` from which `cell` shows.
    pub fn revealing(self, first: u64, cell: u64) -> u64 {
        first.clamp((cell + 1).saturating_sub(self.fitting()), cell).min(self.last_first())
    }

    /// The cells that show, even in part.
    pub fn visible(self, first: u64) -> Range<u64> {
        let first = first.min(self.last_first());
        first..first + self.fitting() + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg_attr(target_arch = "wasm32", wasm_bindgen_test::wasm_bindgen_test)]
    #[cfg_attr(not(target_arch = "wasm32"), test)]
    fn both_ends_are_reached_exactly() {
        let axis = Axis { count: 5_000_000_000, cell_px: 24.0, viewport_px: 250.0 };
        assert_eq!((axis.first_at(0.0), axis.first_at(axis.travel_px())), (0, 4_999_999_990));
        assert_eq!(axis.revealing(0, 4_999_999_999), 4_999_999_990);
        let short = Axis { count: 100, ..axis };
        assert_eq!((short.first_at(48.0), short.offset_of(2), short.is_compressed()), (2, 48.0, false));
    }
}
