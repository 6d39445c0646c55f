use std::ffi::{c_char, c_int, c_void, CStr};
use std::ptr::null_mut;

// DLPack's two structures, with its device and its type written out.
#[repr(C)]
struct DLTensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

#[repr(C)]
struct DLManagedTensor {
    tensor: DLTensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut DLManagedTensor),
}

#[link(name = "ranker")]
extern "C" {
    fn ranker_run(
        inputs: *const DLTensor,
        input_count: usize,
        outputs: *mut *mut DLManagedTensor,
        output_count: usize,
    ) -> c_int;
    fn ranker_error() -> *const c_char;
}

const CPU: [i32; 2] = [1, 0];
const INT: u8 = 0;
const FLOAT: u8 = 2;

fn tensor<T>(data: &mut [T], code: u8, shape: &mut [i64]) -> DLTensor {
    DLTensor {
        data: data.as_mut_ptr().cast(),
        device: CPU,
        ndim: shape.len() as i32,
        code,
        bits: 8 * std::mem::size_of::<T>() as u8,
        lanes: 1,
        shape: shape.as_mut_ptr(),
        strides: null_mut(),
        byte_offset: 0,
    }
}

fn main() -> Result<(), String> {
    let (mut features, mut features_shape) = ([0.5f32, 1.0, 1.5, 2.0], [1, 4]);
    let (mut words, mut words_shape) = ([7i64, 42, 99], [1, 3]);
    let inputs = [
        tensor(&mut features, FLOAT, &mut features_shape),
        tensor(&mut words, INT, &mut words_shape),
    ];
    let mut outputs = [null_mut(); 2];
    unsafe {
        if ranker_run(inputs.as_ptr(), 2, outputs.as_mut_ptr(), 2) != 0 {
            return Err(CStr::from_ptr(ranker_error()).to_string_lossy().into_owned());
        }
        let scores = std::slice::from_raw_parts((*outputs[0]).tensor.data.cast::<f32>(), 3);
        println!("scores {:.3} {:.3} {:.3}", scores[0], scores[1], scores[2]);
        for output in outputs {
            ((*output).deleter)(output);
        }
    }
    Ok(())
}
