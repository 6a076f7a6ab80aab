//! Compiles a serving's buckets for its devices, and uploads its constants.

use exla_core::container::{Flat, Structure};
use exla_core::internal::{
    ArgumentData, ArgumentParts, Describe, ProgramInterface, Upload, check_count, ensure_may_wait,
    invalid,
};
use exla_core::{
    Argument, Arguments, Buffer, Client, Container, Device, Error, Executable, Parameter, Program,
    Result, Tensor,
};
use exla_defn::internal::compile_call;
use exla_defn::{Expr, LazyTransfers, Tracing};
use exla_hooks::Hooks;
use exla_hooks::internal::HooksInternals;

use super::batcher::{Batcher, Loaded};
use super::shapes::{Bucket, Shapes};
use super::{Serving, ServingOptions, Structures, rows};

/// One device's programs, with the callbacks of each.
type Programs = Vec<(Executable, Hooks<'static>)>;

impl Serving {
    /// Serves the function `(inputs, constants) -> outputs`. It is refused unless it treats each row by
    /// itself, as all that [`vmap`](exla_defn::vmap) makes does. It blocks until all is compiled.
    ///
    /// Each bucket is the typespecs of the inputs for one size of batch. Pass `()` where there are
    /// no constants.
    #[track_caller]
    pub fn trace<I: Container<Expr>, K: Container<Expr>, O: Container<Expr>>(
        client: &Client,
        function: impl Fn(I, K) -> O + Send + Sync,
        buckets: impl IntoIterator<Item: Arguments<With<Expr> = I>>,
        constants: impl Arguments<With<Expr> = K>,
        options: ServingOptions,
    ) -> Result<Serving<O::With<Tensor>>> {
        let buckets: Vec<_> = buckets.into_iter().collect();
        let first = buckets.first().ok_or_else(no_buckets)?;
        let input = Flat::of(first).structure;
        if buckets.iter().any(|bucket| Flat::of(bucket).structure != input) {
            invalid!("the buckets differ in list lengths, map keys, options or kept fields");
        }

        let mut devices = Vec::new();
        let mut output: Option<Structure> = None;
        for client in clients(client, &options)? {
            let jit = client.jit(|(inputs, constants): (I, K)| function(inputs, constants));
            let jit = jit.lazy_transfers(LazyTransfers::Never);
            let mut programs = Programs::new();
            for bucket in &buckets {
                let call = compile_call(&jit, &(bucket, &constants), options.hooks.clone())?;
                if *output.get_or_insert_with(|| call.output.clone()) != call.output {
                    invalid!(
                        "the buckets' outputs differ in list lengths, map keys, options or kept fields"
                    );
                }
                programs.push((call.executable, call.callbacks));
            }
            devices.push(programs);
        }
        let inputs = exla_defn::internal::parameters_for(first);
        let batcher = assemble(devices, inputs, &Flat::of(&constants).leaves, &options)?;
        let structures = Structures { input: Some(input), output: output.unwrap_or_default() };
        Ok(Serving::new(batcher, structures))
    }

    /// Serves one function that was exported at several shapes. Its first `inputs` arguments come
    /// from the calls, and the rest are the constants. It blocks until all is compiled.
    pub fn compile(
        client: &Client,
        programs: &[Program],
        inputs: usize,
        constants: impl Arguments,
        options: ServingOptions,
    ) -> Result<Self> {
        let mut executables = Vec::new();
        for client in clients(client, &options)? {
            for program in programs {
                executables.push(client.compile(program)?);
            }
        }
        Self::from_executables(executables, inputs, constants, options)
    }

    /// Like [`compile`](Self::compile), for what is compiled already, such as dumps. It runs on the
    /// devices that these are on. Each of those must have the same buckets, in the same order.
    pub fn from_executables(
        executables: impl IntoIterator<Item = Executable>,
        inputs: usize,
        constants: impl Arguments,
        options: ServingOptions,
    ) -> Result<Self> {
        let mut devices: Vec<Programs> = Vec::new();
        for executable in executables {
            options.hooks.check_names(executable.hook_names())?;
            let known = devices.iter().position(|known| known[0].0.device() == executable.device());
            let program = (executable, options.hooks.clone());
            match known {
                Some(device) => devices[device].push(program),
                None => devices.push(vec![program]),
            }
        }
        let (first, _) = &devices.first().ok_or_else(no_buckets)?[0];
        if let Some(count) = options.devices {
            check_count("devices that the executables are on", count, devices.len())?;
        }
        let (inputs, others) = split_parameters(first, inputs)?;
        let mut inputs = inputs.to_vec();
        // TensorFlow gives all arguments one name, which then names none.
        for input in &mut inputs {
            input.name.take_if(|name| others.iter().any(|other| other.name.as_ref() == Some(name)));
        }
        let batcher = assemble(devices, inputs, &Flat::of(&constants).leaves, &options)?;
        Ok(Self::new(batcher, Structures::default()))
    }
}

fn no_buckets() -> Error {
    Error::Invalid("a serving needs at least one bucket".into())
}

fn clients(client: &Client, options: &ServingOptions) -> Result<Vec<Client>> {
    let count = options.devices.unwrap_or(1);
    if count == 0 {
        invalid!("a serving needs at least one device");
    }
    (client.device().id()..).take(count).map(|id| client.on_device(id)).collect()
}

/// The inputs, and the constants.
fn split_parameters(
    executable: &Executable,
    inputs: usize,
) -> Result<(&[Parameter], &[Parameter])> {
    let parameters = &executable.signature().parameters;
    match parameters.split_at_checked(inputs) {
        Some(both) => Ok(both),
        None => invalid!(
            "{inputs} inputs were asked for, but the program has {} arguments",
            parameters.len()
        ),
    }
}

fn assemble(
    devices: Vec<Programs>,
    inputs: Vec<Parameter>,
    constants: &[Argument],
    options: &ServingOptions,
) -> Result<Batcher> {
    ensure_may_wait("make a serving")?;
    let buckets_of = |programs: &Programs| -> Result<Vec<_>> {
        programs.iter().map(|program| bucket_of(program, inputs.len(), constants)).collect()
    };
    let (first, _) = &devices[0][0];
    devices
        .iter()
        .flatten()
        .try_for_each(|(other, _)| check_one_function(first, other, inputs.len()))?;
    let buckets = buckets_of(&devices[0])?;
    for programs in &devices[1..] {
        if buckets_of(programs)? != buckets {
            invalid!("{:?} has other buckets than the first device", programs[0].0.device());
        }
    }
    let shapes = Shapes::new(inputs, buckets, options.padded_axis)?;

    let targets: Vec<_> = devices.iter().map(|programs| programs[0].0.device().clone()).collect();
    let mut loaded: Vec<_> =
        devices.into_iter().map(|programs| Loaded { programs, constants: Vec::new() }).collect();
    for (index, constant) in constants.iter().enumerate() {
        for (loaded, buffer) in loaded.iter_mut().zip(upload(constant, index, &targets)?) {
            loaded.constants.push(buffer);
        }
    }
    rows::prove_independent(&shapes, &loaded[0])?;
    Batcher::new(shapes, loaded, options.capacity)
}

/// Also finds all that would make each of its runs fail.
fn bucket_of(
    (executable, hooks): &(Executable, Hooks<'static>),
    inputs: usize,
    constants: &[Argument],
) -> Result<Bucket> {
    if executable.devices().len() > 1 {
        invalid!("a bucket must run on one device, but this one has replicas or partitions");
    }
    hooks.check_answers(&executable.program().host_calls())?;
    let (inputs, parameters) = split_parameters(executable, inputs)?;
    check_count("constants", parameters.len(), constants.len())?;
    for (index, (parameter, constant)) in parameters.iter().zip(constants).enumerate() {
        parameter.spec.expect(constant.spec(), || parameter.describe("constant", index))?;
    }
    Bucket::new(inputs, &executable.signature().results)
}

/// All buckets get their arguments in one order, and two weights of one shape could change places.
fn check_one_function(first: &Executable, other: &Executable, inputs: usize) -> Result<()> {
    let [ours, theirs] = [first, other].map(|bucket| {
        let constants = bucket.signature().parameters.iter().skip(inputs);
        Vec::from_iter(constants.map(|constant| constant.spec.unnamed()))
    });
    if ours.len() != theirs.len() {
        invalid!(
            "the buckets are not one function: one has {} constants, and another {}",
            ours.len(),
            theirs.len()
        );
    }
    if let Some(index) = ours.iter().zip(&theirs).position(|(ours, theirs)| ours != theirs) {
        invalid!(
            "the buckets are not one function: constant {index} is {} in one, and {} in another",
            ours[index],
            theirs[index]
        );
    }
    let pairs = first.signature().parameters.iter().zip(&other.signature().parameters);
    for (index, (ours, theirs)) in pairs.enumerate() {
        if let (Some(ours), Some(theirs)) = (&ours.name, &theirs.name)
            && ours != theirs
        {
            invalid!(
                "the buckets are not one function: argument {index} is {ours:?} in one bucket, and {theirs:?} in another"
            );
        }
    }
    Ok(())
}

/// One buffer for each device. The constant comes to the host once at most, and CPUs share it there.
fn upload(constant: &Argument, index: usize, devices: &[Device]) -> Result<Vec<Buffer>> {
    let mut on_host = None;
    let mut buffers = Vec::new();
    for device in devices {
        if let ArgumentData::Device(buffer) = constant.data()
            && buffer.is_on(device)
        {
            buffers.push(buffer.clone());
            continue;
        }
        let tensor = match on_host.take() {
            Some(tensor) => tensor,
            None => constant.fetch(&|| format!("constant {index}"))?,
        };
        buffers.push(device.upload(&tensor)?);
        on_host = Some(tensor);
    }
    Ok(buffers)
}
