/**
 * Writes large inputs to the GPU through staging buffers that stay mapped.
 *
 * For a large `writeBuffer`, Chromium maps new memory and copies the bytes twice more, one copy after the other. Here the
 * memory is reused, and the GPU's process takes one part while the next is written. That is about three times as fast.
 */

// TypeScript's own declarations of WebGPU lack its constants.
declare const GPUBufferUsage: { COPY_SRC: number; MAP_WRITE: number };
declare const GPUMapMode: { WRITE: number };

const PART_BYTES = 2 << 20;
/** The parts of an input past this many take `writeBuffer`. */
const MAX_STAGING_BUFFERS = 32;

export class Uploader {
  readonly #device: GPUDevice;
  /** Each is mapped, or will be once the GPU has copied from it. */
  #staging: GPUBuffer[] = [];

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  /** Queues a copy of whole 4-byte words to the start of a buffer. */
  async write(target: GPUBuffer, bytes: Uint8Array): Promise<void> {
    const { length } = bytes;
    for (let start = 0; start < length; start += PART_BYTES) {
      if (bytes.length !== length) throw new TypeError("An input's array was detached or resized during the run.");
      const staging = this.#findMapped();
      if (staging === undefined) {
        // `writeBuffer` refuses an array that could be resized.
        const isResizable = bytes.buffer instanceof ArrayBuffer && bytes.buffer.resizable;
        const rest = isResizable ? bytes.slice(start) : bytes.subarray(start);
        return this.#device.queue.writeBuffer(target, start, rest as Uint8Array<ArrayBuffer>);
      }
      const part = bytes.subarray(start, start + PART_BYTES);
      new Uint8Array(staging.getMappedRange()).set(part);
      staging.unmap();
      const encoder = this.#device.createCommandEncoder();
      encoder.copyBufferToBuffer(staging, 0, target, start, part.length);
      this.#device.queue.submit([encoder.finish()]);
      // This fails only for a buffer that has been freed, or on a device that is lost.
      staging.mapAsync(GPUMapMode.WRITE).catch(() => undefined);
      // The browser sends its commands when the script yields.
      await Promise.resolve();
    }
  }

  /** Frees the staging buffers. */
  trim(): void {
    for (const buffer of this.#staging) buffer.destroy();
    this.#staging = [];
  }

  #findMapped(): GPUBuffer | undefined {
    const idle = this.#staging.find((buffer) => buffer.mapState === "mapped");
    if (idle !== undefined || this.#staging.length === MAX_STAGING_BUFFERS) return idle;
    const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
    const created = this.#device.createBuffer({ label: "kernscope upload", size: PART_BYTES, usage, mappedAtCreation: true });
    this.#staging.push(created);
    return created;
  }
}
