//! Decodes what XLA passes to a custom call.

use std::ffi::{CStr, c_void};
use std::ptr;

use pjrt_sys as sys;

use crate::data::{Dims, ElementType, Typespec};
use crate::pjrt::slice;

/// The id of a run's context. We choose it, so that it is the same in every loaded plugin.
pub(super) const CONTEXT_TYPE: i64 = i64::from_be_bytes(*b"\0exlarun");

/// One custom call: its attributes, operands and results.
pub struct CallFrame<'a>(pub(super) &'a sys::XLA_FFI_CallFrame);

/// An operand or a result in the device's memory, valid for the call.
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a> {
    element: ElementType,
    dims: &'a [i64],
    address: *mut u8,
}

impl<'a> CallFrame<'a> {
    /// The tensor operands, without tokens.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = DeviceSlice<'a>> + use<'a> {
        // SAFETY: the frame lists this many buffers, which live for the call.
        unsafe { buffers(self.0.args.args, self.0.args.size) }
    }

    /// The tensor results, without tokens.
    #[inline]
    pub fn results(&self) -> impl Iterator<Item = DeviceSlice<'a>> + use<'a> {
        // SAFETY: as above.
        unsafe { buffers(self.0.rets.rets, self.0.rets.size) }
    }

    /// Whether an operand or a result is neither a token nor of a type that we know, and so would
    /// be passed over.
    #[inline]
    pub fn has_unknown_types(&self) -> bool {
        let sys::XLA_FFI_CallFrame { args, rets, .. } = self.0;
        // SAFETY: the frame lists this many buffers, which live for the call.
        unsafe {
            let all = slice(args.args, args.size as usize)
                .iter()
                .chain(slice(rets.rets, rets.size as usize));
            all.map(|buffer| (*buffer.cast::<sys::XLA_FFI_Buffer>()).dtype).any(|dtype| {
                dtype != sys::XLA_FFI_DataType_TOKEN && ElementType::from_primitive(dtype).is_none()
            })
        }
    }

    /// The attribute `flag`.
    #[inline]
    pub fn flag(&self) -> Option<u16> {
        // SAFETY: a scalar attribute points at this struct, whose value has the type that it names.
        unsafe {
            let scalar = &*self
                .attribute(b"flag", sys::XLA_FFI_AttrType_SCALAR)?
                .cast::<sys::XLA_FFI_Scalar>();
            (scalar.dtype == sys::XLA_FFI_DataType_U16).then(|| scalar.value.cast::<u16>().read())
        }
    }

    /// The attribute `name`.
    #[inline]
    pub fn name(&self) -> Option<&'a [u8]> {
        // SAFETY: a string attribute points at a span that lives for the call.
        unsafe {
            let span = &*self
                .attribute(b"name", sys::XLA_FFI_AttrType_STRING)?
                .cast::<sys::XLA_FFI_ByteSpan>();
            Some(slice(span.ptr.cast(), span.len))
        }
    }

    /// The attribute `attributes`, or none.
    #[inline]
    pub fn attributes(&self) -> &'a [i64] {
        let Some(array) = self.attribute(b"attributes", sys::XLA_FFI_AttrType_ARRAY) else {
            return &[];
        };
        // SAFETY: an array attribute points at this struct, whose elements have the type that it
        // names, and live for the call.
        unsafe {
            let array = &*array.cast::<sys::XLA_FFI_Array>();
            if array.dtype == sys::XLA_FFI_DataType_S64 {
                slice(array.data.cast(), array.size)
            } else {
                &[]
            }
        }
    }

    /// The CUDA stream that the program runs on.
    pub fn stream(&self) -> Option<*mut c_void> {
        let struct_size = sys::XLA_FFI_Stream_Get_Args_STRUCT_SIZE as usize;
        let mut arguments =
            sys::XLA_FFI_Stream_Get_Args { struct_size, ctx: self.0.ctx, ..Default::default() };
        // SAFETY: FFI 0.1 has this slot, and the context is this call's.
        unsafe { self.succeeded((*self.0.api).XLA_FFI_Stream_Get?(&raw mut arguments)) }
            .then_some(arguments.stream)
    }

    /// The hardware id of the device that calls.
    pub fn device_ordinal(&self) -> Option<usize> {
        let struct_size = sys::XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE as usize;
        let mut arguments = sys::XLA_FFI_DeviceOrdinal_Get_Args {
            struct_size,
            ctx: self.0.ctx,
            ..Default::default()
        };
        // SAFETY: the slot is read only if the table reaches it, and the context is this call's.
        let found = unsafe {
            (*self.0.api).struct_size
                > std::mem::offset_of!(sys::XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get)
                && self.succeeded((*self.0.api).XLA_FFI_DeviceOrdinal_Get?(&raw mut arguments))
        };
        usize::try_from(arguments.device_ordinal).ok().filter(|_| found)
    }

    #[inline]
    fn attribute(&self, name: &[u8], kind: sys::XLA_FFI_AttrType) -> Option<*mut c_void> {
        let attributes = &self.0.attrs;
        // SAFETY: the three arrays have `size` entries, and each name is a span.
        (0..attributes.size as usize).find_map(|index| unsafe {
            let span = &**attributes.names.add(index);
            let found = *attributes.types.add(index) == kind
                && slice(span.ptr.cast::<u8>(), span.len) == name;
            found.then(|| *attributes.attrs.add(index))
        })
    }

    /// # Safety
    /// `error` is null, or an error from this frame's API that the caller owns.
    #[inline]
    unsafe fn succeeded(&self, error: *mut sys::XLA_FFI_Error) -> bool {
        // SAFETY: FFI 0.1 has this slot, and the error is not used again.
        unsafe {
            if let (false, Some(destroy)) = (error.is_null(), (*self.0.api).XLA_FFI_Error_Destroy) {
                let struct_size = sys::XLA_FFI_Error_Destroy_Args_STRUCT_SIZE as usize;
                destroy(&mut sys::XLA_FFI_Error_Destroy_Args {
                    struct_size,
                    error,
                    ..Default::default()
                });
            }
        }
        error.is_null()
    }

    /// The pointer that the run's context was given.
    #[inline]
    pub(super) fn context(&self) -> Option<*mut c_void> {
        let mut type_id = sys::XLA_FFI_TypeId { type_id: CONTEXT_TYPE };
        let mut arguments = sys::XLA_FFI_InvokeContext_Get_Args {
            struct_size: sys::XLA_FFI_InvokeContext_Get_Args_STRUCT_SIZE as usize,
            ctx: self.0.ctx,
            type_id: &raw mut type_id,
            ..Default::default()
        };
        // SAFETY: FFI 0.1 has this slot, and the context is this call's.
        let found =
            unsafe { self.succeeded((*self.0.api).XLA_FFI_InvokeContext_Get?(&raw mut arguments)) };
        found.then_some(arguments.data)
    }

    #[cold]
    pub(super) fn error(&self, message: &CStr) -> *mut sys::XLA_FFI_Error {
        let mut arguments = sys::XLA_FFI_Error_Create_Args {
            struct_size: sys::XLA_FFI_Error_Create_Args_STRUCT_SIZE as usize,
            message: message.as_ptr(),
            errc: sys::XLA_FFI_Error_Code_ABORTED,
            ..Default::default()
        };
        // SAFETY: every FFI has this slot, and it copies the message.
        unsafe {
            (*self.0.api)
                .XLA_FFI_Error_Create
                .map_or(ptr::null_mut(), |create| create(&raw mut arguments))
        }
    }
}

impl DeviceSlice<'_> {
    /// Where the row-major elements start. On CUDA this is no host address.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.address
    }

    /// The size of the memory.
    #[inline]
    pub fn byte_size(&self) -> usize {
        self.dims.iter().product::<i64>() as usize * self.element.size()
    }

    /// The type and shape.
    pub fn spec(&self) -> Typespec {
        Typespec::new(self.element, self.dims.iter().map(|&size| size as usize).collect::<Dims>())
    }
}

/// # Safety
/// `list` points at `len` pointers to buffers that live for `'a`.
#[inline]
unsafe fn buffers<'a>(list: *mut *mut c_void, len: i64) -> impl Iterator<Item = DeviceSlice<'a>> {
    // SAFETY: the caller vouches for the list, and a buffer has `rank` sizes.
    unsafe {
        slice(list, len as usize).iter().filter_map(|buffer| {
            let buffer = &*buffer.cast::<sys::XLA_FFI_Buffer>();
            let element = ElementType::from_primitive(buffer.dtype)?;
            Some(DeviceSlice {
                element,
                dims: slice(buffer.dims, buffer.rank as usize),
                address: buffer.data.cast(),
            })
        })
    }
}
