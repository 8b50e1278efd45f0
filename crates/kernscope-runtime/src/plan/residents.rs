//! Weights on the device, shared by all the plans that use them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kernscope_registry::Buffer;
use kernscope_tensor::{Bytes, HostTensor, Result};
use parking_lot::Mutex;

use crate::Engine;

/// Identifies immutable data by address and length. It is unique for as long as the data is kept alive.
pub(crate) type Identity = (usize, usize);

pub(crate) fn identity(data: &Bytes) -> Identity {
    (data.as_ptr().addr(), data.len())
}

pub(crate) struct Resident {
    pub(crate) buffer: Buffer,
    _source: Bytes,
}

#[derive(Default)]
pub(crate) struct Residents(Mutex<HashMap<Identity, Weak<Resident>>>);

impl Residents {
    /// The weight's buffer, which is uploaded unless a live plan already has it.
    pub(crate) fn get(&self, engine: &Engine, weight: &HostTensor) -> Result<Arc<Resident>> {
        let mut residents = self.0.lock();
        if let Some(resident) = residents
            .get(&identity(weight.bytes()))
            .and_then(Weak::upgrade)
        {
            return Ok(resident);
        }
        if residents.len() == residents.capacity() {
            residents.retain(|_, resident| resident.strong_count() > 0);
        }
        let resident = Arc::new(Resident {
            buffer: engine.upload_buffer(weight)?,
            _source: weight.bytes().clone(),
        });
        residents.insert(identity(weight.bytes()), Arc::downgrade(&resident));
        Ok(resident)
    }
}
