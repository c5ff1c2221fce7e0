// Reads and makes DLPack capsules. NumPy does so only for host memory and for its own types. The
// records have the layout that version 1 of the protocol lays down.
#include "python/native/native.h"

#include <stdlib.h>

#define PLAIN_NAME "dltensor"
#define VERSIONED_NAME "dltensor_versioned"
#define EXCHANGE_NAME "dlpack_exchange_api"

enum { ON_CPU = 1 };

typedef struct DLTensor {
  char *data;
  int32_t device_kind;
  int32_t device;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t *axes;
  int64_t *strides; // In elements. Null if the tensor is dense and row-major.
  uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensorVersioned {
  uint32_t major;
  uint32_t minor;
  void *owner;
  void (*release)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor tensor;
} DLManagedTensorVersioned;

// Every consumer takes this older form, so it is the one that is made here.
typedef struct DLManagedTensor {
  DLTensor tensor;
  void *owner;
  void (*release)(struct DLManagedTensor *self);
} DLManagedTensor;

// The functions that a type may offer to C, as PyTorch's tensors do.
typedef struct DLPackExchangeAPI {
  uint32_t major;
  uint32_t minor;
  void *older;
  void (*for_managed_tensors[3])(void);
  int (*view)(void *object, DLTensor *tensor); // May be null.
} DLPackExchangeAPI;

typedef struct Export {
  DLManagedTensor plain;
  SnugShape shape;
} Export;

static bool is_dense(const DLTensor *tensor) {
  int64_t step = 1;
  for (int axis = tensor->rank - 1; tensor->strides && axis >= 0; step *= tensor->axes[axis--]) {
    if (tensor->axes[axis] != 1 && tensor->strides[axis] != step) {
      return false;
    }
  }
  return true;
}

bool dlpack_view(PyObject *value, SnugElement element, InputView *view) {
  PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(value), imports.exchange_name);
  const DLPackExchangeAPI *api = capsule ? PyCapsule_GetPointer(capsule, EXCHANGE_NAME) : NULL;
  Py_XDECREF(capsule);
  DLTensor tensor;
  if (!api || api->major != 1 || !api->view || api->view(value, &tensor) != 0 || !tensor.data) {
    return false;
  }
  int64_t width = snug_element_bytes(element);
  *view = (InputView){tensor.data + tensor.byte_offset, tensor.rank, tensor.axes};
  return tensor.device_kind == ON_CPU && tensor.code == imports.elements[element].dlpack_code &&
         tensor.bits == 8 * width && tensor.lanes == 1 &&
         ((uintptr_t)view->data & (uintptr_t)(width - 1)) == 0 && is_dense(&tensor);
}

static const DLTensor *open_capsule(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, VERSIONED_NAME)) {
    return PyCapsule_GetPointer(capsule, PLAIN_NAME);
  }
  const DLManagedTensorVersioned *versioned = PyCapsule_GetPointer(capsule, VERSIONED_NAME);
  if (versioned->major != 1) {
    PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", versioned->major);
    return NULL;
  }
  return &versioned->tensor;
}

static PyObject *numbers_or_none(const DLTensor *tensor, const int64_t *numbers) {
  if (!numbers && tensor->rank > 0) {
    Py_RETURN_NONE;
  }
  SnugShape shape = snug_shape_of(tensor->rank, numbers);
  return shape_to_python(&shape);
}

// The capsule is not marked as used, so the tensor lives exactly as long as it does.
PyObject *dlpack_read(PyObject *module, PyObject *capsule) {
  (void)module;
  const DLTensor *tensor = open_capsule(capsule);
  if (!tensor) {
    return NULL;
  }
  if (tensor->rank < 0 || tensor->rank > SNUG_MAX_RANK) {
    return PyErr_Format(PyExc_ValueError, "a tensor has %d axes", tensor->rank);
  }
  return Py_BuildValue("(K(iii)NN)", (unsigned long long)tensor->data + tensor->byte_offset,
                       tensor->code, tensor->bits, tensor->lanes,
                       numbers_or_none(tensor, tensor->axes),
                       numbers_or_none(tensor, tensor->strides));
}

// A consumer may call this on any thread, and after Python has ended.
static void release_export(DLManagedTensor *plain) {
  if (Py_IsInitialized()) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)plain->owner);
    PyGILState_Release(state);
  }
  free(plain);
}

// A consumer renames the capsule when it takes the tensor over.
static void release_if_unused(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, PLAIN_NAME)) {
    release_export(PyCapsule_GetPointer(capsule, PLAIN_NAME));
  }
}

PyObject *dlpack_wrap(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *owner = NULL;
  PyObject *address = NULL;
  PyObject *axes = NULL;
  DLTensor tensor = {0};
  SnugShape shape;
  if (!PyArg_ParseTuple(arguments, "OO(ii)(bbH)O", &owner, &address, &tensor.device_kind,
                        &tensor.device, &tensor.code, &tensor.bits, &tensor.lanes, &axes)) {
    return NULL;
  }
  tensor.data = PyLong_AsVoidPtr(address);
  if (!shape_from_python(axes, &shape)) {
    return NULL;
  }
  Export *export = malloc(sizeof *export);
  if (!export) {
    return PyErr_NoMemory();
  }
  tensor.rank = shape.rank;
  tensor.axes = export->shape.axes;
  *export = (Export){{tensor, Py_NewRef(owner), release_export}, shape};
  PyObject *capsule = PyCapsule_New(export, PLAIN_NAME, release_if_unused);
  if (!capsule) {
    release_export(&export->plain);
  }
  return capsule;
}
