// Addresses are only parsed and compared here; none is contacted.
#include <gtest/gtest.h>

#include <weft/detail/socket_routes.hpp>
#include <weft/detail/sockets.hpp>

namespace weft::detail {
namespace {

TEST(Address, ParsesEachForm) {
  for (const char* text : {"192.0.2.1:80", "127.0.0.1:0", "[2001:db8::1]:65535", "[fe80::1%lo]:7"}) {
    EXPECT_EQ(parse_address(text).text(), text);
  }
  EXPECT_EQ(parse_address("localhost:29500").text(), "127.0.0.1:29500");
  EXPECT_EQ(parse_address("[::1]:258").port(), 258);
  EXPECT_EQ(parse_address("[::1]:258").size(), sizeof(sockaddr_in6));
  EXPECT_EQ(SocketAddress::loopback().text(), "127.0.0.1:0");
  EXPECT_EQ(SocketAddress().text(), "(no address)");
}

TEST(Address, RejectsTheRestAndQuotesIt) {
  for (const char* text : {"", "127.0.0.1", ":80", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1",
                           "127.0.0.1:8x", "::1:80", "[::1]", "[::1:80", "[]:80", "[fe80::1%absent0]:80"}) {
    try {
      ADD_FAILURE() << text << " gave " << parse_address(text).text();
    } catch (const std::invalid_argument& error) {
      EXPECT_NE(std::string(error.what()).find('"' + std::string(text) + '"'), std::string::npos);
    }
  }
}

TEST(Address, ALinkLocalPeerTakesOurNumberForTheLink) {
  const SocketAddress local = parse_address("[fe80::1%lo]:0");
  EXPECT_EQ(parse_address("[fe80::2%9999]:5").seen_from(local).text(), "[fe80::2%lo]:5");
  EXPECT_EQ(parse_address("[2001:db8::2]:5").seen_from(local).text(), "[2001:db8::2]:5");
}

Interface made_up(const std::string& name, const std::string& address) {
  const char* netmask = address.starts_with('[') ? "[ffff:ffff:ffff:ffff::]:0" : "255.255.255.0:0";
  return {name, parse_address(address + ":0"), parse_address(netmask)};
}

std::vector<Interface> machine() {
  return {made_up("lo", "127.0.0.1"),  made_up("virbr0", "10.0.1.1"), made_up("docker0", "10.0.2.1"),
          made_up("eth1", "10.0.3.1"), made_up("eth10", "10.0.4.1"),  made_up("ib0", "10.0.5.1"),
          made_up("lo", "[::1]"),      made_up("eth1", "[fe80::1]"),  made_up("eth1", "[2001:db8::1]")};
}

std::string chosen(const std::vector<Interface>& seen, const char* names, const char* near = nullptr,
                   const char* family = "") {
  try {
    std::string text;
    for (const Interface& interface :
         select_among(seen, names, family, near ? std::optional(parse_address(near)) : std::nullopt)) {
      text += (text.empty() ? "" : " ") + interface.name;
    }
    return text;
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

TEST(Interfaces, AFilterTakesPrefixesWholeNamesAndExclusions) {
  EXPECT_EQ(chosen(machine(), "eth1"), "eth1 eth10");
  EXPECT_EQ(chosen(machine(), "=eth1"), "eth1");
  EXPECT_EQ(chosen(machine(), "absent,,ib,"), "ib0");
  EXPECT_EQ(chosen(machine(), "^eth,docker,virbr"), "ib0 lo");
  EXPECT_EQ(chosen(machine(), "^=eth1,lo,docker0,virbr0,ib"), "eth10 ib0");
  EXPECT_EQ(chosen(machine(), "eth", "10.0.4.9:1"), "eth10 eth1");
  EXPECT_EQ(chosen(machine(), "e"), chosen(machine(), ""));
}

TEST(Interfaces, WithoutAFilterTheBestKindWins) {
  std::vector<Interface> seen = machine();
  const auto remove = [&](const char* prefix) { std::erase_if(seen, NameFilter(prefix)); };
  EXPECT_EQ(chosen(seen, "", "127.0.0.1:1"), "lo");
  EXPECT_EQ(chosen(seen, "", "10.0.2.9:1"), "ib0");
  remove("ib");
  EXPECT_EQ(chosen(seen, "", "10.0.2.9:1"), "docker0");
  EXPECT_EQ(chosen(seen, "", "10.9.9.9:1"), "eth1 eth10");
  remove("eth");
  EXPECT_EQ(chosen(seen, ""), "docker0");
  remove("docker");
  EXPECT_EQ(chosen(seen, ""), "lo");
  remove("lo");
  EXPECT_EQ(chosen(seen, ""), "virbr0");
}

TEST(Interfaces, EachComesWithItsBestAddress) {
  EXPECT_EQ(select_among(machine(), "=eth1", "", {}).at(0).address.text(), "10.0.3.1:0");
  EXPECT_EQ(select_among(machine(), "", "af_inet6", {}).at(0).address.text(), "[2001:db8::1]:0");
  EXPECT_EQ(select_among(machine(), "", "", parse_address("[::1]:1")).at(0).address.text(), "[::1]:0");
  EXPECT_EQ(select_interfaces("=lo", "AF_INET", {}).at(0).address.text(), "127.0.0.1:0");
}

std::string text_of(const Addresses& addresses) {
  std::string text;
  for (const SocketAddress& address : addresses) text += (text.empty() ? "" : " ") + address.text();
  return text;
}

TEST(Interfaces, FallBackOnTheOtherSelectedOnesAndUnaskedOnOrdinaryOnes) {
  const auto of = [](const char* names, size_t device) {
    return text_of(select_among(machine(), names, "", {}).at(device).addresses());
  };
  EXPECT_EQ(of("", 0), "10.0.5.1:0 10.0.3.1:0 10.0.4.1:0");
  EXPECT_EQ(of("eth,lo", 1), "10.0.4.1:0 10.0.3.1:0");
  EXPECT_EQ(of("eth,lo", 2), "127.0.0.1:0");
  EXPECT_EQ(of("ib", 0), "10.0.5.1:0");
}

TEST(OtherAddresses, AreAsManyAsFit) {
  Addresses all;
  for (const char* text :
       {"10.0.0.1:7", "[fd00::1]:0", "[fd00::2]:0", "[fd00::3]:0", "10.0.0.2:0", "10.0.0.3:0"})
    all.push_back(parse_address(text));
  EXPECT_EQ(text_of(OtherAddresses::among(all).after(all[0])),
            "10.0.0.1:7 [fd00::1]:7 [fd00::2]:7 10.0.0.2:7");
  EXPECT_EQ(OtherAddresses::among(Addresses(10, all[0])).after(all[0]).size(), 9U);
}

TEST(Itinerary, GivesSilentAddressesEverLongerAndAfterARefusalNotLong) {
  const Addresses theirs{parse_address("10.0.0.1:7"), parse_address("10.0.1.1:7"),
                         parse_address("10.0.2.1:7")};
  const auto calls_in = [](Itinerary& itinerary) {
    int calls = 1;
    while (itinerary.pass_over()) ++calls;
    return calls;
  };
  Itinerary silent(theirs, {theirs[0]}, std::chrono::seconds(3));
  EXPECT_EQ(silent.address().text(), "10.0.1.1:7");
  EXPECT_EQ(calls_in(silent), 8);  // Twice each of 0.1, 0.2, 0.4 and 0.8 s.
  Itinerary refused(theirs, {}, std::chrono::seconds(30));
  EXPECT_TRUE(refused.rule_out("refused", true));
  EXPECT_EQ(calls_in(refused), 6);
  EXPECT_EQ(refused.story(), "refused; at 10.0.1.1:7: no answer; at 10.0.2.1:7: no answer");
}

TEST(Interfaces, ABadSettingIsNamed) {
  const std::vector seen{made_up("lo", "127.0.0.1"), made_up("eth0", "10.0.0.1")};
  EXPECT_EQ(chosen(seen, "ens"),
            "no running network interface matches NCCL_SOCKET_IFNAME=ens; seen: lo 127.0.0.1, eth0 10.0.0.1");
  EXPECT_EQ(
      chosen(seen, "", nullptr, "AF_INET6"),
      "no running network interface with NCCL_SOCKET_FAMILY=AF_INET6; seen: lo 127.0.0.1, eth0 10.0.0.1");
  EXPECT_EQ(chosen(seen, "", nullptr, "ipv4"), "NCCL_SOCKET_FAMILY=ipv4 is neither AF_INET nor AF_INET6");
}

}  // namespace
}  // namespace weft::detail
