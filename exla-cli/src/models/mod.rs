//! The commands that take a model.

mod chat;
mod embed;
mod generate;
pub mod load;
mod print;

pub use self::chat::chat;
pub use self::embed::embed;
pub use self::generate::generate;
