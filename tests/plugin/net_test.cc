#include "plugin/net.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdio>

#include "base/error.h"
#include "base/memory.h"
#include "base/scoped.h"
#include "plugin/net_adapter.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using plugin::Net;
using plugin::open_net;
using testing::ContainsRegex;
using testing::HasSubstr;

std::string fake(const std::string& flavour) { return FAKES "/libnccl-net-" + flavour + ".so"; }

// Also shows that the library is still mapped.
template <typename T = int>
T variable_of(const std::string& flavour, const char* name) {
  void* library = dlopen(fake(flavour).c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) throw std::runtime_error(flavour + " is not loaded");
  const T value = *static_cast<T*>(dlsym(library, name));
  dlclose(library);
  return value;
}

std::unique_ptr<Net> open_with(const std::string& plugins, const plugin::NetRequest& request = {}) {
  const ScopedSetting setting("NCCL_NET_PLUGIN", plugins);
  return open_net(request);
}

std::string error_of(ncclResult_t code, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  return "no error";
}

std::string refusal_of(const std::string& plugins, const plugin::NetRequest& request = {}) {
  return error_of(ncclInvalidUsage, [&] { open_with(plugins, request); });
}

TEST(Discovery, TakesTheFirstCandidateThatWorks) {
  EXPECT_EQ(open_with("None")->name(), "Socket");
  EXPECT_EQ(open_with("socket")->name(), "Socket");
  EXPECT_EQ(open_with(fake("healthy"))->name(), "healthy");
  EXPECT_EQ(open_with("absent,," + fake("deviceless") + ", " + fake("healthy"))->name(), "healthy");
}

TEST(Discovery, ANamedPluginThatCannotBeUsedIsAnError) {
  const std::string absent = refusal_of("absent");
  EXPECT_THAT(absent, HasSubstr("NCCL_NET_PLUGIN=absent"));
  EXPECT_THAT(absent, HasSubstr("no such file: absent, libnccl-net-absent.so, librccl-net-absent.so"));
  EXPECT_THAT(absent, HasSubstr("lib/weft/libnccl-net-absent.so"));
  EXPECT_THAT(absent, HasSubstr("Weft accepts v6 to v12"));
  EXPECT_THAT(refusal_of("libabsent.so"), Not(HasSubstr("libnccl-net-")));
  EXPECT_THAT(refusal_of("STATIC_PLUGIN"), HasSubstr("does not export"));

  const ScratchFolder folder;
  folder.write("text.so", "not a library");
  EXPECT_THAT(refusal_of(folder.path() / "text.so"), HasSubstr("text.so: file too short"));
  fs::copy_file(fake("healthy"), folder.path() / "half.so");
  fs::resize_file(folder.path() / "half.so", 5000);
  EXPECT_THAT(refusal_of(folder.path() / "half.so"), HasSubstr("half.so: the file is cut short, at 5000 of"));

  for (const auto& [flavour, cause] :
       {std::pair{"tableless", " does not export ncclNetPlugin_vN"},
        {"deviceless", ": plugin deviceless: it found no device"},
        {"incomplete", ": plugin incomplete: its table lacks irecv"},
        {"offloaded", ": plugin offloaded: device 0 must be driven by a GPU"}}) {
    EXPECT_THAT(refusal_of(fake(flavour)), HasSubstr(fake(flavour) + cause));
  }
  EXPECT_EQ(variable_of("deviceless", "fake_contexts"), 0);
  EXPECT_EQ(variable_of("incomplete", "fake_contexts"), 0);
}

TEST(Discovery, AFailedInitIsNotTriedAgain) {
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(refusal_of(fake("refusing")), HasSubstr("init failed with code 2: trouble with the driver"));
  }
  EXPECT_EQ(variable_of("refusing", "fake_inits"), 1);
  EXPECT_EQ(variable_of("refusing", "fake_contexts"), 0);
}

TEST(Discovery, TheBundledPluginRecoversFromABadSetting) {
  {
    const ScopedSetting setting("NCCL_SOCKET_IFNAME", "=absent0");
    EXPECT_THAT(refusal_of("none"), HasSubstr("NCCL_SOCKET_IFNAME==absent0"));
  }
  EXPECT_EQ(open_with("none")->name(), "Socket");
}

TEST(Discovery, ANameSelectsATableBeforeOrAfterItsInit) {
  const ScratchFolder folder(FAKES);
  fs::copy(fake("healthy"), folder.place("fresh.so"));
  EXPECT_EQ(open_with(folder.path() / "fresh.so", {.name = "unstarted"})->name(), "healthy");
  EXPECT_EQ(open_with(fake("healthy"), {.name = "HEALTHY"})->name(), "healthy");
  EXPECT_EQ(open_with(fake("healthy"), {.name = "socket"})->name(), "Socket");
  EXPECT_THAT(refusal_of("none", {.name = "IB"}), AllOf(HasSubstr("named IB"), HasSubstr("is named Socket")));
  EXPECT_EQ(variable_of("healthy", "fake_contexts"), 0);
}

TEST(Discovery, TheSurveyCoversEveryCandidate) {
  const ScopedSetting setting("NCCL_NET_PLUGIN", "absent," + fake("healthy"));
  const std::vector<plugin::Finding> nets = plugin::survey_nets();
  ASSERT_EQ(nets.size(), 3U);
  EXPECT_EQ(nets[0].library, "absent");
  EXPECT_THAT(nets[0].problem, HasSubstr("no such file"));
  EXPECT_EQ(nets[1].name, "healthy");
  EXPECT_EQ(nets[1].table->version, 12);
  EXPECT_EQ(nets[1].problem, "");
  EXPECT_TRUE(fs::equivalent(nets[2].library, SOCKET_PLUGIN));
  EXPECT_THAT(nets[2].details.at(0), HasSubstr("device lo,"));
  EXPECT_EQ(nets[2].problem, "healthy comes first");
}

TEST(Discovery, SearchesAMovedTreeAndTheLibraryPathButNotTheWorkingDirectory) {
  const ScratchFolder tree(FAKES);
  fs::copy(PROBE, tree.place("prefix/bin/probe"));
  fs::create_symlink("../prefix/bin/probe", tree.place("work/probe"));
  for (const char* file : {"libnccl-net.so", "libnccl-net-mine.so", "libnccl-net-socket.so", "mine",
                           "weft/libnccl-net-socket.so"}) {
    fs::copy(fake("healthy"), tree.place(fs::path("work") / file));
  }
  const ScopedSetting work("WORK", tree.path() / "work");
  const auto probe = [](const std::string& settings) {
    const std::string command = "cd \"$WORK\" && LD_LIBRARY_PATH= " + settings + " ./probe";
    FILE* output = popen(command.c_str(), "r");
    std::string text(4096, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), output));
    EXPECT_EQ(pclose(output), 0);
    return text;
  };

  EXPECT_THAT(probe(""), ContainsRegex("no such file: [^ ]*prefix/lib/weft/libnccl-net-socket.so"));
  fs::copy(SOCKET_PLUGIN, tree.place("prefix/lib/weft/libnccl-net-socket.so"));
  EXPECT_EQ(probe(""), "Socket");
  EXPECT_THAT(probe("NCCL_NET_PLUGIN=mine"), HasSubstr("no usable net plugin"));
  EXPECT_EQ(probe("NCCL_NET_PLUGIN=./mine"), "healthy");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=\"$WORK\""), "healthy");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=\"$WORK\" NCCL_NET_PLUGIN=none"), "Socket");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=\"$WORK\" NCCL_NET_PLUGIN="), "Socket");
  fs::remove(tree.path() / "work/mine");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=\"$WORK\" NCCL_NET_PLUGIN=mine"), "healthy");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=/absent: WEFT_PLUGIN_PATH=.:"), "Socket");
  EXPECT_EQ(probe("LD_LIBRARY_PATH=\":$WORK\""), "healthy");

  fs::copy(fake("healthy"), tree.place("site/librccl-net-theirs.so"));
  EXPECT_EQ(probe("WEFT_PLUGIN_PATH=\"/absent:$WORK/../site\" NCCL_NET_PLUGIN=theirs"), "healthy");
  fs::copy(fake("healthy"), tree.place("site/librccl-net.so"));
  EXPECT_EQ(probe("WEFT_PLUGIN_PATH=\"$WORK/../site\""), "healthy");

  // Beside the code, as for lib/libweft.so.
  fs::copy(fake("healthy"), tree.place("prefix/bin/weft/libnccl-net-socket.so"));
  EXPECT_EQ(probe(""), "healthy");
}

TEST(NetV12, EachCommunicatorHasAContext) {
  auto first = open_with(fake("healthy"));
  EXPECT_EQ(variable_of("healthy", "fake_traffic_class"), -1);
  auto second = open_with(fake("healthy"), {.communicator_id = 77, .traffic_class = 3});
  EXPECT_EQ(variable_of<uint64_t>("healthy", "fake_communicator"), 77U);
  EXPECT_EQ(variable_of("healthy", "fake_traffic_class"), 3);
  EXPECT_EQ(variable_of("healthy", "fake_contexts"), 2);

  ASSERT_EQ(first->devices().size(), 2U);
  EXPECT_THAT(first->devices()[0], testing::FieldsAre("fake0", 400000, 4096U, 0, 0, 0, "", true));
  EXPECT_THAT(first->devices()[1], testing::FieldsAre("", 400000, 1U << 30, 0, 0, 0, "", true));
  first.reset();
  second.reset();
  EXPECT_EQ(variable_of("healthy", "fake_contexts"), 0);
}

TEST(NetV12, PassesOnThePluginsCodeAndWarning) {
  const auto net = open_with(fake("healthy"));
  plugin::NetHandle handle;
  EXPECT_EQ(error_of(ncclSystemError, [&] { net->listen(ncclSystemError, handle); }),
            "plugin healthy: listen failed with code 2: trouble with the cable");
  EXPECT_THAT(error_of(ncclInternalError, [&] { net->listen(ncclInProgress, handle); }), HasSubstr("code 7"));
  EXPECT_THAT(error_of(ncclInternalError, [&] { net->listen(12, handle); }), HasSubstr("code 12"));

  // Teardown swallows its failures, and they explain no later one.
  net->deregister_memory(nullptr, nullptr);
  net->close_sender(nullptr);
  net->close_receiver(nullptr);
  net->close_listener(nullptr);
  EXPECT_EQ(error_of(ncclRemoteError, [&] { net->test(nullptr); }),
            "plugin healthy: test failed with code 6");
}

TEST(NetV12, NotYetIsNull) {
  const auto net = open_with(fake("healthy"));
  plugin::NetHandle handle{.plugin = {"healthy"}};
  EXPECT_EQ(net->connect(0, handle), nullptr);
  EXPECT_EQ(net->accept(nullptr), nullptr);
  EXPECT_EQ(net->send(nullptr, handle.bytes, nullptr, 0), nullptr);
  EXPECT_EQ(net->receive(nullptr, handle.bytes, nullptr, 0), nullptr);
}

TEST(NetV12, PassesOnTheProfilersCallbackAndHandles) {
  static std::vector<void*> parents;
  const auto callback = [](void** /*event*/, int /*type*/, void* parent, int64_t /*id*/, void* /*data*/) {
    parents.push_back(parent);
    return ncclSuccess;
  };
  const auto net = open_with(fake("healthy"), {.profiler = callback});
  std::array<std::byte, 2> bytes{};
  parents.clear();
  net->send(nullptr, bytes, nullptr, 0, &bytes[0]);
  net->receive(nullptr, bytes, nullptr, 0, &bytes[1]);
  EXPECT_THAT(parents, testing::ElementsAre(&bytes[0], &bytes[1]));
  EXPECT_EQ(net->library().path(), fake("healthy"));
}

TEST(NetV12, CarriesAMessageThroughTheSocketPlugin) {
  const auto net = open_with("none");
  plugin::NetHandle handle;
  Net::Listener* listener = net->listen(0, handle);
  Net::Connection* sender = nullptr;
  Net::Connection* receiver = nullptr;
  while (sender == nullptr) sender = net->connect(0, handle);
  while (receiver == nullptr) receiver = net->accept(listener);
  net->close_listener(listener);

  std::array message{std::byte{1}, std::byte{2}, std::byte{3}};
  decltype(message) room{};
  Net::Registration* memory = net->register_memory(receiver, room);
  for (Net::Request* request :
       {net->send(sender, message, nullptr, 0), net->receive(receiver, room, memory, 0)}) {
    while (!net->test(request)) continue;
  }
  EXPECT_EQ(room, message);

  net->close_sender(sender);
  Net::Request* orphan = net->receive(receiver, room, memory, 0);
  const auto wait = [&] {
    while (!net->test(orphan)) continue;
  };
  EXPECT_THAT(error_of(ncclRemoteError, wait), AllOf(HasSubstr("plugin Socket"), HasSubstr("127.0.0.1:")));
  net->deregister_memory(receiver, memory);
  net->close_receiver(receiver);
}

// Last, as the plugin then keeps its devices for as long as the process lives.
TEST(NetV6, RefusesSizesThatAnIntWouldCutShort) {
  const auto tables = plugin::exported_tables(plugin::kNetKind, plugin::Library::open({SOCKET_PLUGIN}));
  ASSERT_EQ(tables.at(0).version, 6);
  const auto net = plugin::start_net(tables[0], {});
  const Mapping memory(size_t{1} << 31);
  const std::span huge(memory.data(), memory.size());
  EXPECT_THAT(error_of(ncclInvalidUsage, [&] { net->register_memory(nullptr, huge); }),
              HasSubstr("a region of 2147483648 bytes"));
  EXPECT_THAT(error_of(ncclInvalidUsage, [&] { net->send(nullptr, huge, nullptr, 0); }),
              HasSubstr("a message of 2147483648 bytes"));
}

}  // namespace
}  // namespace weft::test
