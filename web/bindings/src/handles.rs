//! The objects that JavaScript holds, by number.
//!
//! wasm-bindgen's own classes would be freed by a finaliser, which can run while a suspended call holds the locks
//! that dropping a tensor takes. A handle is released through the package's queue.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result};
use wasm_bindgen::prelude::*;

use crate::host::{self, Host};

thread_local! {
    static OBJECTS: RefCell<HashMap<u32, Rc<dyn Any>>> = RefCell::default();
}

/// The package gives the numbers, so that one from an instance that has failed finds nothing in the next.
pub(crate) fn insert(object: impl Any) -> u32 {
    let handle = host::with(Host::next_handle);
    OBJECTS.with_borrow_mut(|objects| objects.insert(handle, Rc::new(object)));
    handle
}

pub(crate) fn get<T: Any>(handle: u32) -> Result<Rc<T>> {
    let object = OBJECTS.with_borrow(|objects| objects.get(&handle).cloned());
    let typed = object.and_then(|object| object.downcast().ok());
    typed.context("the object has been released")
}

/// Drops an object, which may block.
#[wasm_bindgen(jspi)]
pub fn release(handle: u32) {
    let object = OBJECTS.with_borrow_mut(|objects| objects.remove(&handle));
    drop(object);
}
