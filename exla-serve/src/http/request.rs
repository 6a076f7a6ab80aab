//! Turns the body of an `infer` request into tensors: JSON, and after it any binary tensors.

use axum::http::HeaderMap;
use exla_core::internal::json;
use exla_core::{Error, Tensor, Typespec, limits};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::failure::{Failure, bad_request, quoted};
use super::interface::{Interface, TensorMetadata};
use super::short_list::ShortList;

/// Says where the JSON ends, in a body that has binary tensors.
pub(super) const JSON_LENGTH: &str = "inference-header-content-length";
const LONGEST_SEQUENCE_ID: usize = 1024;
const MOST_TENSORS: usize = 4096;

pub(super) struct Request {
    pub id: Option<String>,
    /// In the model's order.
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<WantedOutput>,
    pub sequence: Option<SequencePlace>,
}

pub(super) struct WantedOutput {
    pub index: usize,
    pub is_binary: bool,
}

/// Which sequence a request belongs to, and where in it.
pub(super) struct SequencePlace {
    pub id: SequenceId,
    pub is_start: bool,
    pub is_end: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum SequenceId {
    Number(u64),
    Text(String),
}

#[derive(Deserialize)]
#[serde(expecting = "an inference request")]
struct RequestJson<'a> {
    id: Option<String>,
    #[serde(borrow)]
    parameters: Option<Parameters<'a>>,
    inputs: ShortList<InputJson<'a>, MOST_TENSORS>,
    outputs: Option<ShortList<OutputJson<'a>, MOST_TENSORS>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an input")]
struct InputJson<'a> {
    name: String,
    shape: ShortList<usize, { limits::RANK }>,
    datatype: String,
    #[serde(borrow)]
    parameters: Option<Parameters<'a>>,
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an output")]
struct OutputJson<'a> {
    name: String,
    #[serde(borrow)]
    parameters: Option<Parameters<'a>>,
}

/// Those of a request, an input or an output. The protocol lets clients add any others.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, expecting = "an object of parameters")]
struct Parameters<'a> {
    #[serde(borrow)]
    sequence_id: Option<&'a RawValue>,
    sequence_start: bool,
    sequence_end: bool,
    binary_data_output: bool,
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    // To ignore these two of Triton's would give something else than the client asked for.
    classification: Option<IgnoredAny>,
    shared_memory_region: Option<IgnoredAny>,
}

pub(super) fn json_length(headers: &HeaderMap) -> Result<Option<usize>, Failure> {
    let Some(value) = headers.get(JSON_LENGTH) else { return Ok(None) };
    let text = String::from_utf8_lossy(value.as_bytes());
    match text.parse() {
        Ok(length) => Ok(Some(length)),
        Err(_) => {
            bad_request!("Inference-Header-Content-Length is {}, which is no length", quoted(&text))
        }
    }
}

pub(super) fn parse(
    body: &[u8],
    json_length: Option<usize>,
    interface: &Interface,
) -> Result<Request, Failure> {
    let json_length = json_length.unwrap_or(body.len());
    let Some((text, binary)) = body.split_at_checked(json_length) else {
        bad_request!(
            "Inference-Header-Content-Length is {json_length}, but the body has {} bytes",
            body.len()
        );
    };
    let text = json::with_quoted_floats(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    let request: RequestJson<'_> = match serde_json::from_slice(&text) {
        Ok(request) => request,
        Err(error) => bad_request!("the body is not the JSON of an inference request: {error}"),
    };
    let parameters = checked(request.parameters)?;
    let asked = request.outputs.map(|list| list.0).unwrap_or_default();
    Ok(Request {
        id: request.id,
        inputs: inputs(&request.inputs.0, binary, &interface.inputs)?,
        outputs: outputs(&asked, parameters, &interface.outputs)?,
        sequence: sequence(parameters)?,
    })
}

fn checked(parameters: Option<Parameters<'_>>) -> Result<Parameters<'_>, Failure> {
    let parameters = parameters.unwrap_or_default();
    if parameters.classification.is_some() {
        bad_request!("this server lacks the extension `classification`");
    }
    if parameters.shared_memory_region.is_some() {
        bad_request!("this server lacks the extensions for shared memory");
    }
    Ok(parameters)
}

fn position_of(noun: &str, name: &str, known: &[TensorMetadata]) -> Result<usize, Failure> {
    if let Some(position) = known.iter().position(|tensor| tensor.name == name) {
        return Ok(position);
    }
    let names: Vec<_> = known.iter().map(|tensor| &tensor.name).collect();
    bad_request!("the model has no {noun} {}; its {noun}s are {names:?}", quoted(name))
}

fn inputs(
    given: &[InputJson<'_>],
    mut binary: &[u8],
    known: &[TensorMetadata],
) -> Result<Vec<Tensor>, Failure> {
    let mut tensors = vec![None; known.len()];
    for input in given {
        let position = position_of("input", &input.name, known)?;
        let tensor = tensor(input, &known[position], &mut binary).map_err(|failure| {
            Failure::bad_request(format!("input {:?}: {}", input.name, failure.message))
        })?;
        if tensors[position].replace(tensor).is_some() {
            bad_request!("input {:?} is given twice", input.name);
        }
    }
    if !binary.is_empty() {
        bad_request!(
            "{} bytes follow the JSON that belong to no input's `binary_data_size`",
            binary.len()
        );
    }
    if let Some(missing) = tensors.iter().position(Option::is_none) {
        bad_request!("input {:?} is missing", known[missing].name);
    }
    Ok(tensors.into_iter().flatten().collect())
}

/// A binary one is taken from the start of `binary`.
fn tensor(
    input: &InputJson<'_>,
    known: &TensorMetadata,
    binary: &mut &[u8],
) -> Result<Tensor, Failure> {
    if input.datatype != known.datatype {
        bad_request!("its datatype must be {}, not {}", known.datatype, quoted(&input.datatype));
    }
    let shape = &input.shape.0;
    let spec = Typespec::new(known.element, shape);
    if let Err(error) = spec.validate() {
        bad_request!("its shape has {error}");
    }
    let tensor = match (input.data, checked(input.parameters)?.binary_data_size) {
        (Some(data), None) => from_json(data.get(), spec),
        (None, Some(size)) if size != spec.byte_size() => {
            bad_request!(
                "`binary_data_size` is {size}, but the shape {shape:?} takes {} bytes",
                spec.byte_size()
            )
        }
        (None, Some(size)) => match binary.split_off(..size) {
            Some(bytes) => Tensor::from_bytes(spec, bytes),
            None => bad_request!(
                "`binary_data_size` is {size}, but only {} bytes are left of the body",
                binary.len()
            ),
        },
        _ => bad_request!("it must have either `data` or the parameter `binary_data_size`"),
    };
    tensor.map_err(|error| {
        Failure::bad_request(format!("its data, for the shape {shape:?}: {error}"))
    })
}

/// The elements may be nested as the axes are, or stand in one array.
fn from_json(data: &str, spec: Typespec) -> Result<Tensor, Error> {
    let is_flat = data.strip_prefix('[').is_some_and(|rest| !rest.trim_start().starts_with('['));
    if !is_flat {
        return json::read(data.as_bytes(), &spec);
    }
    let flat = Typespec::new(spec.element(), [spec.element_count()]);
    json::read(data.as_bytes(), &flat)?.reshape(spec.dims())
}

fn outputs(
    asked: &[OutputJson<'_>],
    of_request: Parameters<'_>,
    known: &[TensorMetadata],
) -> Result<Vec<WantedOutput>, Failure> {
    let by_default = of_request.binary_data_output;
    if asked.is_empty() {
        return Ok((0..known.len())
            .map(|index| WantedOutput { index, is_binary: by_default })
            .collect());
    }
    let mut wanted: Vec<WantedOutput> = Vec::new();
    for output in asked {
        let index = position_of("output", &output.name, known)?;
        if wanted.iter().any(|earlier| earlier.index == index) {
            bad_request!("output {:?} is asked for twice", output.name);
        }
        let is_binary = checked(output.parameters)?.binary_data.unwrap_or(by_default);
        wanted.push(WantedOutput { index, is_binary });
    }
    Ok(wanted)
}

fn sequence(parameters: Parameters<'_>) -> Result<Option<SequencePlace>, Failure> {
    let Parameters { sequence_start: is_start, sequence_end: is_end, .. } = parameters;
    let written = parameters.sequence_id.map_or("0", RawValue::get);
    let id = if let Ok(number) = serde_json::from_str(written) {
        SequenceId::Number(number)
    } else if let Ok(text) = serde_json::from_str::<String>(written) {
        if text.len() > LONGEST_SEQUENCE_ID {
            bad_request!("`sequence_id` is longer than the limit of {LONGEST_SEQUENCE_ID} bytes");
        }
        SequenceId::Text(text)
    } else {
        bad_request!(
            "`sequence_id` must be a string or an unsigned integer, not {}",
            quoted(written)
        );
    };
    let is_none = id == SequenceId::Number(0) || id == SequenceId::Text(String::new());
    if is_none && (is_start || is_end) {
        bad_request!(
            "`sequence_start` and `sequence_end` need a `sequence_id` that is not 0 or empty"
        );
    }
    Ok((!is_none).then_some(SequencePlace { id, is_start, is_end }))
}
