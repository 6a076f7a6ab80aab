//! Code for one device of a mesh. A call to the host can stand nowhere else there, since the
//! compiler cannot know how to split it.

use super::{Transfer, Type, Unfinished, Value, Values, Writer, list, quoted};

/// How a program speaks of its shardings.
#[derive(Clone, Debug)]
pub enum Partitioner {
    /// With a mesh of this symbol and these axes.
    Shardy {
        /// Such as `@mesh`.
        mesh: String,
        /// Their names.
        axes: Vec<String>,
    },
    /// The older of XLA's two.
    Gspmd,
}

/// For each axis of a tensor, the mesh axis that it is split over, or an empty name.
pub fn sharding_text(mesh: &str, mesh_axes: &[String]) -> String {
    let axis =
        |name: &String| if name.is_empty() { "{}".into() } else { format!("{{{}}}", quoted(name)) };
    format!("<{mesh}, [{}]>", list(mesh_axes.iter().map(axis)))
}

/// The attributes of a manual computation, from the [`sharding_text`] of each operand and result.
pub fn manual_attributes(operands: &[String], results: &[String], axes: &[String]) -> String {
    format!(
        "in_shardings = #sdy.sharding_per_value<[{}]>, out_shardings = #sdy.sharding_per_value<[{}]>, \
         manual_axes = #sdy<manual_axes{{{}}}>",
        list(operands),
        list(results),
        list(axes.iter().map(|name| quoted(name)))
    )
}

impl Writer {
    /// Opens code for one device, and gives its arguments, which have these types.
    pub fn begin_manual(
        &mut self,
        operands: &[Value],
        blocks: impl IntoIterator<Item = Type>,
        results: impl IntoIterator<Item = Type>,
    ) -> (Unfinished, Values) {
        let operation = self.begin("sdy.manual_computation", operands, results);
        (operation, self.region_arguments(blocks))
    }

    /// Closes it, and gives its results.
    pub fn end_manual(
        &mut self,
        operation: Unfinished,
        made: &[Value],
        attributes: &str,
    ) -> Values {
        self.operation("sdy.return", made, "", []);
        self.end(operation, attributes)
    }

    /// Like [`transfer`](Self::transfer), on each device of a mesh and with whole tensors. All the
    /// devices must get the same answer.
    pub fn transfer_whole(
        &mut self,
        transfer: Transfer<'_>,
        token: &mut Value,
        partitioner: &Partitioner,
    ) -> Values {
        let Partitioner::Shardy { mesh, axes } = partitioner else {
            return self.transfer_under_gspmd(transfer, token);
        };
        // Otherwise what makes a tensor would be whole too, and gather its weights for that.
        let mut operands = Vec::new();
        for operand in transfer.operands {
            let alone = std::slice::from_ref(operand);
            operands.extend(self.operation(
                "stablehlo.optimization_barrier",
                alone,
                "",
                [operand.kind()],
            ));
        }
        operands.push(token.clone());
        let results: Vec<_> =
            transfer.results.iter().map(Type::from).chain([Type::Token]).collect();
        let whole = |kind: Type| sharding_text(mesh, &vec![String::new(); kind.rank()]);
        let attributes = manual_attributes(
            &Vec::from_iter(operands.iter().map(Value::kind).map(whole)),
            &Vec::from_iter(results.iter().cloned().map(whole)),
            axes,
        );

        let (operation, mut inner) =
            self.begin_manual(&operands, operands.iter().map(Value::kind), results);
        let mut inner_token = inner.pop().expect("the token is the last operand");
        let mut made = self.transfer(Transfer { operands: &inner, ..transfer }, &mut inner_token);
        made.push(inner_token);
        let mut results = self.end_manual(operation, &made, &attributes);
        *token = results.pop().expect("the token is the last result");
        results
    }

    fn transfer_under_gspmd(&mut self, transfer: Transfer<'_>, token: &mut Value) -> Values {
        let mut operands = Values::new();
        for operand in transfer.operands {
            let whole = self.marker("Sharding", operand, "replicated");
            operands.push(self.marker("SPMDFullToShardShape", &whole, "manual"));
        }
        let transfer = Transfer { operands: &operands, ..transfer };
        let mut results = self.transfer_with(transfer, token, r#"mhlo.sharding = "{manual}", "#);
        for result in &mut results {
            let own = self.marker("Sharding", result, "manual");
            *result = self.marker("SPMDShardToFullShape", &own, "replicated");
        }
        results
    }

    /// One of the custom calls that only tell GSPMD how a value is divided.
    fn marker(&mut self, target: &str, value: &Value, sharding: &str) -> Value {
        let attributes =
            format!(r#"call_target_name = "{target}", mhlo.sharding = "{{{sharding}}}""#);
        let operand = std::slice::from_ref(value);
        self.operation("stablehlo.custom_call", operand, &attributes, [value.kind()]).remove(0)
    }
}
