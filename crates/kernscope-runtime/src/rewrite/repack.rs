//! Weights whose elements were put in the order in which a kernel reads them.

use std::collections::HashMap;

use kernscope_tensor::{Bytes, HostTensor, Layout, Result};
use rayon::prelude::*;

use crate::plan::{Identity, identity};

/// Dense copies of views of weights. All plans share each copy, and so its one upload.
#[derive(Default)]
pub(crate) struct Repacked(HashMap<(Identity, Layout), (Bytes, HostTensor)>);

impl Repacked {
    /// A copy of each view. Those that are new are made in parallel.
    pub(super) fn get(&mut self, views: &[(HostTensor, Layout)]) -> Result<Vec<HostTensor>> {
        // What an earlier plan folded is no longer anywhere else, and will not be asked for again.
        self.0.retain(|_, (original, _)| !original.is_unique());
        let key = |(weight, layout): &(HostTensor, Layout)| (identity(weight.bytes()), layout.clone());
        let missing: HashMap<_, _> = views
            .iter()
            .map(|view| (key(view), &view.0))
            .filter(|(key, _)| !self.0.contains_key(key))
            .collect();
        let copies = missing.into_par_iter().map(|(key, weight)| {
            let copy = weight.view(&key.1)?;
            Ok((key, (weight.bytes().clone(), copy)))
        });
        self.0.extend(copies.collect::<Result<Vec<_>>>()?);
        Ok(views.iter().map(|view| self.0[&key(view)].1.clone()).collect())
    }
}
