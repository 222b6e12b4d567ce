//! Status codes, and the message behind the last one.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a call gives: `LAGSWARM_OK`, or one of the `LAGSWARM_ERROR_` codes.
pub type LagswarmStatus = i32;

/// The call did its work.
pub const LAGSWARM_OK: LagswarmStatus = 0;
/// A pointer, a `size`, a count or a constant is wrong.
pub const LAGSWARM_ERROR_ARGUMENT: LagswarmStatus = 1;
/// The configuration is out of range.
pub const LAGSWARM_ERROR_CONFIG: LagswarmStatus = 2;
/// The frame, or a player or wall in it, was refused.
pub const LAGSWARM_ERROR_RECORD: LagswarmStatus = 3;
/// The trace cannot be written.
pub const LAGSWARM_ERROR_TRACE: LagswarmStatus = 4;
/// The library has a bug. Free the history, and report the message.
pub const LAGSWARM_ERROR_INTERNAL: LagswarmStatus = 5;

pub(crate) struct CallError(pub(crate) LagswarmStatus, pub(crate) String);

impl CallError {
    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self(LAGSWARM_ERROR_ARGUMENT, message.into())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of a function that C calls.
pub(crate) fn call(body: impl FnOnce() -> Result<(), CallError>) -> LagswarmStatus {
    let CallError(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return LAGSWARM_OK,
        Ok(Err(error)) => error,
        Err(panic) => {
            let text = (panic.downcast_ref::<String>().map(String::as_str))
                .or(panic.downcast_ref::<&str>().copied());
            CallError(
                LAGSWARM_ERROR_INTERNAL,
                format!("internal error: {}", text.unwrap_or("a panic")),
            )
        }
    };
    // A thread that is ending has no place for the message.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

/// The message of the last error on this thread, in UTF-8. It lasts until the thread's next error.
#[unsafe(no_mangle)]
pub extern "C" fn lagswarm_last_error() -> *const c_char {
    (LAST_ERROR.try_with(|last| last.borrow().as_ptr())).unwrap_or(c"".as_ptr())
}
