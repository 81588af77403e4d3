//! A pull request's diff. It is read file by file, because GitHub refuses the whole above 300 files or 20,000 lines.

use serde::Deserialize;

use super::transport::Call;
use super::{Client, Result};
use crate::model::diff::ChangedFile;
use crate::model::ids::ItemNumber;

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    patch: Option<String>,
}

impl Client {
    /// GitHub lists the first 3,000.
    pub async fn changed_files(&self, pull: ItemNumber) -> Result<Vec<ChangedFile>> {
        let path = ["pulls", &pull.to_string(), "files"];
        let files = self.all_pages(Call::get(), &path, |page: Vec<File>| page).await?;
        Ok(files.into_iter().map(ChangedFile::from).collect())
    }
}

impl From<File> for ChangedFile {
    fn from(file: File) -> Self {
        let old_path = match file.status.as_str() {
            "added" => None,
            _ => Some(file.previous_filename.unwrap_or_else(|| file.filename.clone())),
        };
        Self {
            path: file.filename,
            old_path,
            is_removed: file.status == "removed",
            patch: file.patch,
        }
    }
}
