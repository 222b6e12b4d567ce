//! Writes a sweep's files.

use std::fs;
use std::path::{Path, PathBuf};

use super::rendered::replace_file;
use crate::error::ReportError;
use crate::html::sweep_page;
use crate::layout::{SWEEP_CHARTS, SWEEP_PAGE, SWEEP_TABLE};
use crate::render::sweep::csv;
use crate::sweep::results::SweepResults;

impl SweepResults {
    /// Writes the CSV, the charts and the page as they stand, and returns the page's path.
    ///
    /// # Errors
    /// Names the file and the cause.
    pub fn save(&self, dir: &Path) -> Result<PathBuf, ReportError> {
        replace_file(&dir.join(SWEEP_TABLE), &csv(self))?;
        let (page, charts) = sweep_page(self);
        let folder = dir.join(SWEEP_CHARTS);
        fs::create_dir_all(&folder).map_err(ReportError::writing(&folder))?;
        for chart in charts {
            replace_file(&dir.join(chart.path()), &chart.svg_file())?;
        }
        let path = dir.join(SWEEP_PAGE);
        replace_file(&path, &page).map(|()| path)
    }
}
