// @ts-check

export default {
  resolve: { alias: { "onnxruntime-web/webgpu": "kernscope" } },
};
