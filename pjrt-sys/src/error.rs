//! What can go wrong when a plugin is loaded or called.

use crate::{PJRT_Error_Code, Version};

/// Why a file could not be used as a plugin.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The system's loader refused the file, or a library that it needs. Holds the loader's text.
    #[error("{0}")]
    Open(String),
    /// The library does not export `GetPjrtApi`, or that function returned nothing.
    #[error("it gives no PJRT function table through the symbol `GetPjrtApi`")]
    NoEntry,
    /// The plugin follows another major version of the API.
    #[error("it provides PJRT {0}, and PJRT {major}.x is needed", major = crate::PJRT_API_MAJOR)]
    Major(Version),
    /// The function table ends before the functions that every call needs.
    #[error("its function table is too short: {0} bytes")]
    ShortTable(usize),
}

/// Why a call into a plugin failed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The plugin's table has no such function.
    #[error("the plugin has no `{function}`")]
    Missing {
        /// The C name of the function.
        function: &'static str,
    },
    /// The function returned an error.
    #[error("{message}")]
    Failed {
        /// The plugin's status code.
        code: PJRT_Error_Code,
        /// The plugin's own text.
        message: String,
    },
}
