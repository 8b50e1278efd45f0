// Cuts images into tiles of ACROSS vec4s by DOWN × UNROLL pixels. A thread keeps to four channels, and takes UNROLL of
// a tile's pixels. With IS_ROW, an image is a row, and its pixels are the row's vec4s.
//
// Expects: `load_x(image, pixel, channel)` or with IS_ROW `load_x(row, column)`, ACROSS, UNROLL, `params.{pixels,
// tiles_across}`, and with IS_ROW `params.length`.

const DOWN = THREADS / ACROSS;

// The first of the thread's four channels. Consecutive workgroups lie side by side.
fn first_channel(workgroup: u32, thread: u32) -> u32 {
    return 4u * (workgroup % params.tiles_across * ACROSS + thread % ACROSS);
}

// The thread's first pixel in a tile. Its others follow DOWN apart.
fn first_pixel(tile: u32, thread: u32) -> u32 {
    return tile * DOWN * UNROLL + thread / ACROSS;
}

// A pixel past the last one reads as the last.
fn load_pixel(image: u32, pixel: u32, channel: u32) -> vec4f {
    let at = min(pixel, params.pixels - 1u);
    return load_x(image, {{"4u * at" if IS_ROW else "at, channel"}});
}

// Which of a pixel's four components lie before the end of the image.
fn is_present(pixel: u32) -> vec4<bool> {
    return {{"components_before(4u * pixel, params.length)" if IS_ROW else "vec4(pixel < params.pixels)"}};
}
