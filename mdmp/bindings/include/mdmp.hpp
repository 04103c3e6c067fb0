// mdmp for C++17, over mdmp.h. docs/languages.md is its manual.
//
// Data is a number, a struct, or a contiguous container of them. A call that starts an operation returns a Guard. Moved-in
// data belongs to the guard, and so cannot be seen before it is complete. Other data is only referred to.
// A constructor that fails throws mdmp::Error. Other mistakes end the job.
#ifndef MDMP_HPP
#define MDMP_HPP

#include <iterator>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "mdmp.h"

namespace mdmp {

struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// As a default argument, the caller's file and line.
struct Here : mdmp_site {
    explicit Here(const char *file = __builtin_FILE(), int at = __builtin_LINE()) : mdmp_site{file, at} {}
};

namespace detail {

inline void check(int code) {
    if (code != MDMP_OK) throw Error(mdmp_error());
}

template <class T, class = void> inline constexpr bool is_container = false;
template <class T> inline constexpr bool is_container<T, std::void_t<decltype(std::data(std::declval<T &>()))>> = true;

template <class Data> mdmp_buffer read(const Data &data) {
    if constexpr (is_container<const Data>) return buffer_of(std::data(data), std::size(data));
    else return buffer_of(&data, 1);
}

template <class Data> mdmp_buffer write(Data &data) {
    if constexpr (is_container<Data>) static_assert(!std::is_const_v<std::remove_pointer_t<decltype(std::data(data))>>, "it is const");
    else static_assert(!std::is_const_v<Data>, "it is const");
    return read(data);
}

/// A handle that is freed with its owner.
template <class Handle> class Owned {
  public:
    explicit Owned(Here here) : made(here) {}
    Owned(Owned &&other) noexcept : raw(std::exchange(other.raw, {})), made(other.made) {}
    Owned &operator=(Owned &&other) noexcept {
        std::swap(raw, other.raw);
        std::swap(made, other.made);
        return *this;
    }
    ~Owned() {
        if (raw.id != 0) mdmp_free_at(raw.id, true, made);
    }

    Handle raw{};
    Here made;
};

} // namespace detail

/// An operation in flight. The first use of its data waits for it, and so does its destructor.
template <class Data> class [[nodiscard]] Guard {
  public:
    using Value = std::remove_reference_t<Data>;

    /// `start` gets the data and the place for a token. `input` is whatever else must stay alive.
    template <class Start> Guard(Data &&data, Here here, Start start, std::shared_ptr<void> input = {}) : input_(std::move(input)), token_(here) {
        if constexpr (std::is_reference_v<Data>) {
            value_ = std::addressof(data);
        } else {
            // On the heap, so that it stays in place when the guard moves.
            owned_ = std::make_unique<Value>(std::move(data));
            value_ = owned_.get();
        }
        start(*value_, &token_.raw);
    }
    Guard(Guard &&other) noexcept
        : owned_(std::move(other.owned_)), input_(std::move(other.input_)), value_(std::exchange(other.value_, nullptr)), token_(std::move(other.token_)) {}
    Guard &operator=(Guard &&other) noexcept {
        wait();
        owned_ = std::move(other.owned_);
        input_ = std::move(other.input_);
        value_ = std::exchange(other.value_, nullptr);
        token_ = std::move(other.token_);
        return *this;
    }
    ~Guard() = default;

    void wait() {
        if (token_.raw.id != 0) mdmp_wait_at(std::exchange(token_.raw, {}), token_.made);
    }
    /// Whether a use would not have to wait.
    bool is_ready() { return token_.raw.id == 0 || mdmp_test_at(token_.raw, token_.made); }

    Value &get() & {
        if (value_ == nullptr) mdmp_fail_at("A guard made", "is used after it has been moved from.", token_.made);
        wait();
        return *value_;
    }
    Data get() && { return std::forward<Data>(get()); }
    Value &operator*() { return get(); }
    Value *operator->() { return std::addressof(get()); }
    decltype(auto) operator[](size_t index) { return get()[index]; }
    auto begin() { return std::begin(get()); }
    auto end() { return std::end(get()); }

  private:
    std::unique_ptr<std::conditional_t<std::is_reference_v<Data>, char, Value>> owned_;
    std::shared_ptr<void> input_;
    Value *value_;
    // Last, so that it is the first to go.
    detail::Owned<mdmp_token> token_;
};

namespace detail {

/// For an operation from one buffer to another. The guard keeps an input that is a temporary.
template <class In, class Out, class Start> Guard<Out> between(In &&in, Out &&out, Here here, Start start) {
    std::shared_ptr<void> kept;
    mdmp_buffer input;
    if constexpr (std::is_reference_v<In>) {
        input = read(in);
    } else {
        auto moved = std::make_shared<std::remove_const_t<In>>(std::move(in));
        input = read(*moved);
        kept = std::move(moved);
    }
    return {std::forward<Out>(out), here, [&](auto &output, mdmp_token *token) { start(input, write(output), token); }, std::move(kept)};
}

} // namespace detail

class Comm {
  public:
    /// Takes over a handle, such as one from mdmp_attach.
    explicit Comm(mdmp_comm raw, Here here = Here()) : comm_(here) { comm_.raw = raw; }
    /// For the calls of mdmp.h.
    operator mdmp_comm() const { return comm_.raw; }

    int rank(Here here = Here()) const { return mdmp_rank_at(*this, here); }
    int size(Here here = Here()) const { return mdmp_size_at(*this, here); }
    void barrier(Here here = Here()) const { mdmp_even_at(*this, MDMP_KIND_BARRIER, MDMP_SUM, 0, {}, {}, nullptr, here); }

    Comm split(int color, int key, Here here = Here()) const {
        mdmp_comm part;
        detail::check(mdmp_split_at(*this, color, key, &part, here));
        return Comm(part, here);
    }

    template <class Data> Guard<Data> send(Data &&data, int to, int tag = 0, Here here = Here()) const {
        return {std::forward<Data>(data), here, [&](auto &it, mdmp_token *token) { mdmp_send_at(*this, detail::read(it), to, tag, token, here); }};
    }
    template <class Data> Guard<Data> recv(Data &&data, int from, int tag = 0, Here here = Here()) const {
        return {std::forward<Data>(data), here,
                [&](auto &it, mdmp_token *token) { mdmp_recv_at(*this, detail::write(it), from, tag, nullptr, token, here); }};
    }

    template <class Data> Guard<Data> bcast(Data &&data, int root, Here here = Here()) const {
        return in_place(MDMP_KIND_BCAST, std::forward<Data>(data), MDMP_SUM, root, here);
    }
    template <class Data> Guard<Data> reduce(Data &&data, mdmp_op op, int root, Here here = Here()) const {
        return in_place(MDMP_KIND_REDUCE, std::forward<Data>(data), op, root, here);
    }
    template <class Data> Guard<Data> allreduce(Data &&data, mdmp_op op, Here here = Here()) const {
        return in_place(MDMP_KIND_ALLREDUCE, std::forward<Data>(data), op, 0, here);
    }
    template <class Data> Guard<Data> scan(Data &&data, mdmp_op op, Here here = Here()) const {
        return in_place(MDMP_KIND_SCAN, std::forward<Data>(data), op, 0, here);
    }
    template <class In, class Out> Guard<Out> gather(In &&part, Out &&all, int root, Here here = Here()) const {
        return between(MDMP_KIND_GATHER, std::forward<In>(part), std::forward<Out>(all), root, here);
    }
    template <class In, class Out> Guard<Out> scatter(In &&all, Out &&part, int root, Here here = Here()) const {
        return between(MDMP_KIND_SCATTER, std::forward<In>(all), std::forward<Out>(part), root, here);
    }
    template <class In, class Out> Guard<Out> allgather(In &&part, Out &&all, Here here = Here()) const {
        return between(MDMP_KIND_ALLGATHER, std::forward<In>(part), std::forward<Out>(all), 0, here);
    }
    template <class In, class Out> Guard<Out> alltoall(In &&in, Out &&out, Here here = Here()) const {
        return between(MDMP_KIND_ALLTOALL, std::forward<In>(in), std::forward<Out>(out), 0, here);
    }

  private:
    template <class Data> Guard<Data> in_place(mdmp_kind kind, Data &&data, mdmp_op op, int root, Here here) const {
        return {std::forward<Data>(data), here, [&](auto &it, mdmp_token *token) { mdmp_even_at(*this, kind, op, root, {}, detail::write(it), token, here); }};
    }
    template <class In, class Out> Guard<Out> between(mdmp_kind kind, In &&in, Out &&out, int root, Here here) const {
        return detail::between(std::forward<In>(in), std::forward<Out>(out), here, [&](mdmp_buffer input, mdmp_buffer output, mdmp_token *token) {
            mdmp_even_at(*this, kind, MDMP_SUM, root, input, output, token, here);
        });
    }

    detail::Owned<mdmp_comm> comm_;
};

/// All ranks, from mdmp_init until mdmp_finalize.
class World : public Comm {
  public:
    explicit World(Here here = Here()) : Comm(start(here), here), made_(here) {}
    World(const World &) = delete;
    World &operator=(const World &) = delete;
    ~World() {
        // The other ranks may never come to the end.
        if (std::uncaught_exceptions() > 0) mdmp_fail_at("The World made", "is destroyed by an exception.", made_);
        mdmp_finalize_at(made_);
    }

  private:
    static mdmp_comm start(Here here) {
        mdmp_comm world;
        detail::check(mdmp_init_at(&world, here));
        return world;
    }

    Here made_;
};

/// A batch of transfers, which its destructor completes. Their data must outlive it.
class Region {
  public:
    explicit Region(const Comm &comm, Here here = Here()) : region_(here) { region_.raw = mdmp_region_begin_at(comm, here); }

    template <class Data> void send(Data &data, int to, int tag = 0, Here here = Here()) {
        mdmp_region_send_at(region_.raw, detail::read(data), to, tag, here);
    }
    template <class Data> void recv(Data &data, int from, int tag = 0, Here here = Here()) {
        mdmp_region_recv_at(region_.raw, detail::write(data), from, tag, here);
    }
    void commit(Here here = Here()) { mdmp_region_commit_at(region_.raw, here); }

  private:
    detail::Owned<mdmp_region> region_;
};

class Layout {
  public:
    Layout(const Comm &comm, const mdmp_grid &grid, Here here = Here()) : layout_(here) {
        detail::check(mdmp_layout_new_at(comm, &grid, &layout_.raw, here));
        block = mdmp_layout_block_at(layout_.raw, here);
    }
    operator mdmp_layout() const { return layout_.raw; }

    /// Where the cell with this global index is in this rank's array. It is not checked.
    template <class... Index> size_t offset(Index... index) const {
        ptrdiff_t at = block.first;
        size_t axis = 0;
        ((at += (static_cast<ptrdiff_t>(index) - block.start[axis]) * block.strides[axis], ++axis), ...);
        return static_cast<size_t>(at);
    }

    mdmp_block block;

  private:
    detail::Owned<mdmp_layout> layout_;
};

/// A halo, a transpose or ghosts, of fields of `T`.
template <class T> class Plan {
    static_assert(type_of<T>() != MDMP_BYTE || sizeof(T) == 1, "a plan moves numbers");

  public:
    static Plan halo(const Layout &layout, int flags = 0, Here here = Here()) {
        return {here, [&](mdmp_plan *plan) { return mdmp_halo_new_at(layout, type_of<T>(), flags, plan, here); }};
    }
    static Plan transpose(const Layout &from, const Layout &to, Here here = Here()) {
        return {here, [&](mdmp_plan *plan) { return mdmp_transpose_new_at(from, to, type_of<T>(), plan, here); }};
    }
    static Plan ghosts(const Comm &comm, size_t start, size_t count, const std::vector<size_t> &needed, Here here = Here()) {
        return {here, [&](mdmp_plan *plan) { return mdmp_ghosts_new_at(comm, type_of<T>(), start, count, needed.data(), needed.size(), plan, here); }};
    }
    operator mdmp_plan() const { return plan_.raw; }
    /// Has it run on the device that `mdmp_use_device` has named. Pass that memory as a `Span`.
    void on_device(Here here = Here()) { detail::check(mdmp_plan_on_device_at(*this, here)); }

    template <class Data> Guard<Data> exchange_in_place(Data &&field, Here here = Here()) const {
        return {std::forward<Data>(field), here, [&](auto &it, mdmp_token *token) { mdmp_exchange_at(*this, {}, detail::write(it), token, here); }};
    }
    template <class In, class Out> Guard<Out> exchange(In &&source, Out &&destination, Here here = Here()) const {
        return detail::between(std::forward<In>(source), std::forward<Out>(destination), here,
                               [&](mdmp_buffer input, mdmp_buffer output, mdmp_token *token) { mdmp_exchange_at(*this, input, output, token, here); });
    }

  private:
    template <class Make> Plan(Here here, Make make) : plan_(here) { detail::check(make(&plan_.raw)); }

    detail::Owned<mdmp_plan> plan_;
};

/// Some elements of a container, as data.
template <class T> struct Span {
    Span(T *start, size_t len) : first(start), count(len) {}
    T *data() const { return first; }
    size_t size() const { return count; }
    T *begin() const { return first; }
    T *end() const { return first + count; }
    T &operator[](size_t index) const { return first[index]; }

    T *first;
    size_t count;
};

} // namespace mdmp

#endif
