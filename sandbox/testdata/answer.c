/* A C extension for the stable ABI, so that one build imports in every image. */
#define Py_LIMITED_API 0x03080000
#include <Python.h>

static PyObject *get(PyObject *module, PyObject *unused) { return PyLong_FromLong(42); }

static PyMethodDef methods[] = {{"get", get, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef answer = {PyModuleDef_HEAD_INIT, "answer", NULL, -1, methods};

PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&answer); }
