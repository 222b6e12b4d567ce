//! Reading and writing the caller's memory.
//!
//! Every function here is unsafe for one reason: a pointer that is not null must be valid for as
//! many bytes as its count, or its struct's `size`, says.

use std::any::type_name;
use std::ffi::{CStr, c_char};
use std::mem::zeroed;
use std::{ptr, slice};

use crate::error::CallError;

/// No struct will grow past this, so a larger `size` was never set.
const MAX_SIZE: usize = 4096;

/// A struct that may gain fields at its end.
///
/// # Safety
/// It is `repr(C)` with no padding, it begins with `size: u32`, and any bytes are a value of it.
pub(crate) unsafe trait Growable: Copy {
    /// Its size when it was first released.
    const LEAST_SIZE: usize;
}

fn name_of<T>() -> &'static str {
    type_name::<T>().rsplit("::").next().unwrap_or_default()
}

pub(crate) fn null_error<T>() -> CallError {
    CallError::argument(format!("the pointer to a {} is null", name_of::<T>()))
}

/// The size that the caller's version of `T` has.
pub(crate) unsafe fn size_at<T: Growable>(at: *const T) -> Result<usize, CallError> {
    if at.is_null() {
        return Err(null_error::<T>());
    }
    // SAFETY: every version of the struct begins with its size.
    let size = unsafe { at.cast::<u32>().read_unaligned() } as usize;
    match (T::LEAST_SIZE..=MAX_SIZE).contains(&size) {
        true => Ok(size),
        false => Err(CallError::argument(format!(
            "a {} has the size {size}; set it to its sizeof",
            name_of::<T>()
        ))),
    }
}

/// Fields that the caller's version lacks are zero. Those that this version lacks must be zero.
pub(crate) unsafe fn read<T: Growable>(at: *const T) -> Result<T, CallError> {
    // SAFETY: the caller's struct has `size` bytes, and any bytes are a `T`.
    unsafe {
        let size = size_at(at)?;
        let bytes = slice::from_raw_parts(at.cast::<u8>(), size);
        if bytes.len() == size_of::<T>() {
            return Ok(at.read_unaligned());
        }
        let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
        if newer.iter().any(|&byte| byte != 0) {
            let name = name_of::<T>();
            return Err(CallError::argument(format!(
                "a {name} sets a field that this version of the library lacks"
            )));
        }
        let mut value: T = zeroed();
        ptr::copy_nonoverlapping(known.as_ptr(), (&raw mut value).cast(), known.len());
        Ok(value)
    }
}

/// The items of an array, which lie as far apart as the first one's size says.
pub(crate) unsafe fn read_each<T: Growable>(
    first: *const T,
    count: u32,
) -> Result<impl Iterator<Item = Result<T, CallError>> + Clone, CallError> {
    let stride = if count == 0 {
        0
    } else {
        // SAFETY: an array that is not empty has a first item.
        unsafe { size_at(first) }?
    };
    Ok((0..count as usize).map(move |index| {
        // SAFETY: the array has `count` items, and none is read that claims another size.
        unsafe {
            let item = first.byte_add(index * stride);
            match size_at(item)? == stride {
                true => read(item),
                false => Err(CallError::argument(format!(
                    "each {} of an array needs the same size",
                    name_of::<T>()
                ))),
            }
        }
    }))
}

/// Fills an item of an array whose first item gave `stride` to [`size_at`].
pub(crate) unsafe fn write<T: Growable>(first: *mut T, stride: usize, index: usize, value: &T) {
    // SAFETY: the item has `stride` bytes, which is at least the four of its size.
    unsafe {
        let (item, known) = (
            first.cast::<u8>().add(index * stride),
            stride.min(size_of::<T>()),
        );
        ptr::copy_nonoverlapping(ptr::from_ref(value).cast(), item, known);
        ptr::write_bytes(item.add(known), 0, stride - known);
        item.cast::<u32>().write_unaligned(stride as u32);
    }
}

/// An array of a type that never grows, and for which any bytes are a value.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: u32) -> Result<&'a [T], CallError> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(null_error::<T>()),
        _ if !first.is_aligned() => Err(CallError::argument(format!(
            "an array of {} is not aligned",
            name_of::<T>()
        ))),
        // SAFETY: the array has `count` items, and outlives the call.
        _ => Ok(unsafe { slice::from_raw_parts(first, count as usize) }),
    }
}

/// Gives `None` for a null pointer.
pub(crate) unsafe fn text<'a>(at: *const c_char) -> Result<Option<&'a str>, CallError> {
    // SAFETY: a string that is not null ends in a zero byte, and outlives the call.
    let text = (!at.is_null()).then(|| unsafe { CStr::from_ptr(at) });
    let checked = text.map(|text| {
        text.to_str()
            .map_err(|_| CallError::argument(format!("{text:?} is not UTF-8")))
    });
    checked.transpose()
}

/// Declares structs to be [`Growable`], each with its first size: bytes, plus a number of pointers.
macro_rules! growable {
    ($($type:ty: $bytes:literal + $pointers:literal),+ $(,)?) => {$(
        // SAFETY: it is made of numbers and raw pointers alone, in an order that needs no padding,
        // as the assertion checks for its first version.
        unsafe impl $crate::memory::Growable for $type {
            const LEAST_SIZE: usize = $bytes + $pointers * size_of::<usize>();
        }
        const _: () = assert!(size_of::<$type>() == <$type as $crate::memory::Growable>::LEAST_SIZE);
    )+};
}
pub(crate) use growable;
