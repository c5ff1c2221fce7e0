// Chooses the image that suits the device, and loads its kernels.
#include "runtime/cuda/session.h"

#include <stdio.h>

enum { LIST_BYTES = 200 };

void snug_cuda_list_architectures(const SnugModel *model, char *text, int bytes) {
  const SnugCudaModel *cuda = model->device;
  int length = 0;
  text[0] = '\0';
  for (const SnugCudaImage *image = cuda->images; image->data != NULL && length < bytes; image++) {
    const char *space = length > 0 ? " " : "";
    size_t room = (size_t)(bytes - length);
    length += image->arch == 0 ? snprintf(text + length, room, "%sfatbin", space)
                               : snprintf(text + length, room, "%s%s_%d", space,
                                          image->is_ptx ? "compute" : "sm", image->arch);
  }
}

// Machine code beats PTX, which the driver must compile, and a later architecture beats an earlier
// one. An image that cannot run has 0.
static int suitability(const SnugCudaImage *image, int arch) {
  if (image->arch == 0) {
    return 1;
  }
  if (image->arch > arch) {
    return 0;
  }
  if (image->is_ptx) {
    return image->arch;
  }
  return image->arch / 10 == arch / 10 ? arch + image->arch : 0;
}

// The most suitable image among those that are less so than `limit`.
static const SnugCudaImage *choose_image(const SnugCudaImage *images, int arch, int limit) {
  const SnugCudaImage *best = NULL;
  for (const SnugCudaImage *image = images; image->data != NULL; image++) {
    int score = suitability(image, arch);
    if (score < limit && score > (best != NULL ? suitability(best, arch) : 0)) {
      best = image;
    }
  }
  return best;
}

static bool is_refusal(SnugCuResult result) {
  return result == SNUG_CUDA_ERROR_INVALID_IMAGE || result == SNUG_CUDA_ERROR_NO_BINARY_FOR_GPU ||
         result == SNUG_CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
}

// Only the driver knows for certain what it takes: a Tegra, for one, refuses the machine code of
// its own family. If it refuses all, its answer to the best image says most.
static SnugCuResult load_first_accepted(SnugSession *session, int arch, int limit) {
  const SnugCudaImage *image = choose_image(session->model->images, arch, limit);
  if (image == NULL) {
    return SNUG_CUDA_ERROR_NO_BINARY_FOR_GPU;
  }
  SnugCuResult result = session->driver.cuModuleLoadData(&session->module, image->data);
  if (!is_refusal(result)) {
    return result;
  }
  SnugCuResult next = load_first_accepted(session, arch, suitability(image, arch));
  return is_refusal(next) ? result : next;
}

static bool load_module(SnugSession *session, int arch) {
  SnugCuResult result = load_first_accepted(session, arch, INT32_MAX);
  bool is_too_new = result == SNUG_CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  if (result == SNUG_CUDA_ERROR_NO_BINARY_FOR_GPU || is_too_new) {
    char list[LIST_BYTES];
    snug_cuda_list_architectures(session->context->model, list, sizeof list);
    return snug_cuda_fail(session, SNUG_WRONG_MACHINE,
                          "device %d (%s) is sm_%d, but the model has code for %s%s; compile it "
                          "with --arch sm_%d",
                          session->ordinal, session->device_name, arch, list,
                          is_too_new ? ", whose PTX is too new for this driver" : "", arch);
  }
  if (result == SNUG_CUDA_ERROR_INVALID_IMAGE) {
    return snug_cuda_fail(session, SNUG_WRONG_MACHINE,
                          "the driver, which supports CUDA %d.%d, refuses the model's kernels "
                          "(CUDA_ERROR_INVALID_IMAGE); update it, or compile the model with a "
                          "Toolkit of that version",
                          session->driver_major, session->driver_minor);
  }
  return snug_cuda_succeeded(session, "cuModuleLoadData", result);
}

// Asking for a kernel makes a lazy driver load it, so that no launch needs memory for its code.
bool snug_cuda_load_kernels(SnugSession *session) {
  const SnugCudaModel *model = session->model;
  if (model->kernel_count == 0) {
    return true;
  }
  int major = 0;
  int minor = 0;
  session->kernels = snug_cuda_allocate_table(session, model->kernel_count, sizeof(SnugCuFunction));
  bool ok = session->kernels != NULL &&
            SNUG_CU(session, cuDeviceGetAttribute, &major,
                    SNUG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, session->device) &&
            SNUG_CU(session, cuDeviceGetAttribute, &minor,
                    SNUG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, session->device) &&
            load_module(session, 10 * major + minor);
  for (int i = 0; ok && i < model->kernel_count; i++) {
    ok = SNUG_CU(session, cuModuleGetFunction, &session->kernels[i], session->module,
                 model->kernels[i]);
  }
  return ok;
}
