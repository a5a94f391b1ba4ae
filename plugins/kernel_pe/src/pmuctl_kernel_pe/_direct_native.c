/* Reads one event: from its register where that is safe, and otherwise with read(2).
 *
 * Nothing here releases the GIL, which is what keeps close() out of a read in another thread.
 * _direct_native.pyi describes the interface.
 */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <structmember.h>

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "_page.h"
#include "_page_cpu.h"

/* Why there is no count, besides an errno. `Failure` in _direct_why.py has the same numbers. */
enum failure { FAILURE_CLOSED = -1, FAILURE_STOPPED = -2, FAILURE_NEVER_RAN = -3 };

typedef struct {
    PyObject_HEAD
    int descriptor; /* borrowed; -1 once closed */
    int pinned;
    int route;
    PyObject *fail;
    const volatile struct page *page;
    uint64_t thread, process; /* the serials of those that mapped the page */
    void *context;
    uint64_t spare_context;
} Reader;

/* Serials, since the ids of threads and processes are used again and cost a system call. A fork
 * does not copy the event's page, and zeroes the page that holds the process's serial. Unlike
 * pthread_atfork, that covers every way to fork. */
static uint64_t last_serial;
static _Thread_local uint64_t thread_serial;
static volatile uint64_t *process_serial;

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static bool assign_serials(void)
{
    if (!process_serial) {
        int access = PROT_READ | PROT_WRITE;
        void *memory = mmap(NULL, page_size(), access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return false;
        if (madvise(memory, page_size(), MADV_WIPEONFORK) != 0) {
            munmap(memory, page_size());
            return false;
        }
        process_serial = memory;
    }
    if (!*process_serial)
        *process_serial = ++last_serial;
    if (!thread_serial)
        thread_serial = ++last_serial;
    return true;
}

static void unmap(Reader *self)
{
    /* In a forked child, something else may live at that address by now. */
    if (self->page && self->process == *process_serial)
        munmap((void *)self->page, page_size());
    self->page = NULL;
}

static bool fail(Reader *self, int code)
{
    PyObject *error = PyObject_CallFunction(self->fail, "i", code);
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return false;
}

static inline bool take(Reader *self, enum times times, struct reading *out)
{
    if (!self->page)
        self->route = ROUTE_UNMAPPED;
    else if (self->process != *process_serial)
        self->route = ROUTE_FORKED;
    else if (self->thread != thread_serial)
        self->route = ROUTE_OTHER_THREAD;
    else
        self->route = page_read(self->page, times, self->context, out);

    if (self->route != ROUTE_REGISTER) {
        if (self->descriptor < 0)
            return fail(self, FAILURE_CLOSED);
        ssize_t size = read(self->descriptor, out, sizeof *out);
        if (size != sizeof *out)
            return fail(self, size < 0 ? errno : FAILURE_STOPPED);
    }
    return out->running || !out->enabled || fail(self, FAILURE_NEVER_RAN);
}

static PyObject *scale_up_in_python(const struct reading *reading)
{
    PyObject *count = PyLong_FromUnsignedLongLong(reading->count);
    if (!count)
        return NULL;
    PyObject *product =
        PyObject_CallMethod(count, "__mul__", "K", (unsigned long long)reading->enabled);
    Py_DECREF(count);
    if (!product)
        return NULL;
    PyObject *scaled =
        PyObject_CallMethod(product, "__floordiv__", "K", (unsigned long long)reading->running);
    Py_DECREF(product);
    return scaled;
}

static PyObject *reader_read(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    Reader *self = (Reader *)object;
    struct reading reading;
    uint64_t scaled;

    if (!take(self, self->pinned ? TIMES_NEVER : TIMES_IF_MULTIPLEXED, &reading))
        return NULL;
    if (reading.running >= reading.enabled || self->pinned)
        return PyLong_FromUnsignedLongLong(reading.count);
    if (scale_up(&reading, &scaled))
        return PyLong_FromUnsignedLongLong(scaled);
    return scale_up_in_python(&reading);
}

static PyObject *reader_read_with_times(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    struct reading reading;

    if (!take((Reader *)object, TIMES_ALWAYS, &reading))
        return NULL;
    return Py_BuildValue("KKK", (unsigned long long)reading.count,
                         (unsigned long long)reading.enabled, (unsigned long long)reading.running);
}

static PyObject *reader_map(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    Reader *self = (Reader *)object;

    unmap(self);
    if (!assign_serials())
        return PyErr_SetFromErrno(PyExc_OSError);
    void *page = mmap(NULL, page_size(), PROT_READ, MAP_SHARED, self->descriptor, 0);
    if (page == MAP_FAILED)
        return PyErr_SetFromErrno(PyExc_OSError);
    void *context = cpu_context();
    self->context = context ? context : &self->spare_context;
    self->thread = thread_serial;
    self->process = *process_serial;
    self->page = page;
    return PyBool_FromLong(context != NULL);
}

static PyObject *reader_unmap(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    unmap((Reader *)object);
    return Py_BuildValue(""); /* Py_RETURN_NONE, if built on 3.12, is wrong for older Pythons */
}

static PyObject *reader_close(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    unmap((Reader *)object);
    ((Reader *)object)->descriptor = -1;
    return Py_BuildValue("");
}

static PyObject *reader_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    int descriptor, pinned;
    PyObject *on_failure;

    if (!PyArg_ParseTuple(arguments, "ipO", &descriptor, &pinned, &on_failure))
        return NULL;
    Reader *self = (Reader *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->descriptor = descriptor;
        self->pinned = pinned;
        self->route = ROUTE_UNMAPPED;
        Py_INCREF(on_failure);
        self->fail = on_failure;
    }
    return (PyObject *)self;
}

static void reader_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);

    unmap((Reader *)object);
    Py_DECREF(((Reader *)object)->fail);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyMethodDef reader_methods[] = {
    {"read", reader_read, METH_NOARGS, "The count, scaled up if the event was multiplexed."},
    {"read_with_times", reader_read_with_times, METH_NOARGS, NULL},
    {"map", reader_map, METH_NOARGS, NULL},
    {"unmap", reader_unmap, METH_NOARGS, NULL},
    {"close", reader_close, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef reader_members[] = {
    {"route", T_INT, offsetof(Reader, route), READONLY, NULL},
    {0},
};

static PyType_Slot reader_slots[] = {
    {Py_tp_new, reader_new},
    {Py_tp_dealloc, reader_dealloc},
    {Py_tp_methods, reader_methods},
    {Py_tp_members, reader_members},
    {0},
};

static PyType_Spec reader_spec = {
    .name = "pmuctl_kernel_pe._direct_native.Reader",
    .basicsize = sizeof(Reader),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = reader_slots,
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "pmuctl_kernel_pe._direct_native",
    .m_size = -1,
};

PyMODINIT_FUNC PyInit__direct_native(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&reader_spec) : NULL;

    if (!type || PyModule_AddObjectRef(module, "Reader", type) < 0 ||
        PyModule_AddIntConstant(module, "HAS_REGISTERS", CPU_HAS_REGISTERS) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
