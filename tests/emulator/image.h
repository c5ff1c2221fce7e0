// The emulator's cubins and PTX. Both are a line of text and then a shared object for the host,
// which PTX spells in letters so that it has no zero byte.
#ifndef SNUG_EMULATOR_IMAGE_H
#define SNUG_EMULATOR_IMAGE_H

#include "tests/emulator/common.h"

typedef struct Image {
  bool is_ptx;
  int arch;
  bool flushes_subnormals;
  Bytes object;
} Image;

Bytes image_pack(const Image *image);

// False if the data are not the emulator's. Otherwise the caller frees the object.
bool image_unpack(const char *data, Image *image);

// A __shared__ variable. All of an object's variables without an initial value are taken for such.
typedef struct SharedVariable {
  const char *symbol; // It points into the object.
  size_t offset;      // From where the object is loaded.
  size_t bytes;
} SharedVariable;

// The caller frees the list, which ends with a variable that has no symbol.
SharedVariable *image_shared_variables(const Bytes *object);

// Whether the kernel declares it in its own body.
bool shared_belongs_to(const SharedVariable *variable, const char *kernel);

// Whether any kernel does. If not, it is a device function's, which any kernel may call.
bool shared_belongs_to_a_kernel(const SharedVariable *variable, const Bytes *object);

#endif
