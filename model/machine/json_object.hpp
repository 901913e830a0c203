#pragma once

#include "machine/scenario.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

namespace dartio
{

using nlohmann::json;

constexpr double duration_max_s = 1e9;

// Checked access to one JSON object. A key that is read must be there, unless it is optional.
class JsonObject
{
public:
    JsonObject(const json &object, std::string path) : object_(object), path_(std::move(path))
    {
        if (!object.is_object())
            throw InputError((path_.empty() ? "the input" : path_) + " must be an object");
    }

    [[noreturn]] void refuse(const std::string &key, const std::string &complaint) const
    {
        throw InputError(path_of(key) + " " + complaint);
    }

    bool has(const std::string &key) const { return object_.contains(key); }

    bool is_given(const std::string &key) { return has(key) && !value(key).is_null(); }

    const json &value(const std::string &key)
    {
        if (!has(key))
            refuse(key, "is missing");
        keys_read_.insert(key);
        return object_[key];
    }

    // Returns what `read` makes of this object, and refuses any key that it did not ask for.
    template <class Read> auto read_all(Read read)
    {
        auto result = read(*this);
        for (const auto &item : object_.items()) {
            if (keys_read_.count(item.key()) == 0)
                refuse(json(item.key()).dump(), "is not a known key");
        }
        return result;
    }

    template <class Read> auto object(const std::string &key, Read read)
    {
        return JsonObject(value(key), path_of(key)).read_all(read);
    }

    template <class Item> std::vector<Item> list(const std::string &key, Item (*read)(JsonObject &))
    {
        if (!value(key).is_array())
            refuse(key, "must be a list");
        std::vector<Item> items;
        for (const json &item : value(key))
            items.push_back(
                JsonObject(item, path_of(key) + "[" + std::to_string(items.size()) + "]")
                    .read_all(read));
        return items;
    }
    template <class Whole> Whole whole(const std::string &key, uint64_t least, uint64_t most)
    {
        const json &number = value(key);
        if (!number.is_number_unsigned() || number.get<uint64_t>() < least ||
            number.get<uint64_t>() > most)
            refuse(key, "must be a whole number from " + std::to_string(least) + " to " +
                            std::to_string(most));
        return number.get<Whole>();
    }

    double real(const std::string &key, double least, double most)
    {
        const json &number = value(key);
        if (!number.is_number() || number.get<double>() < least || number.get<double>() > most)
            refuse(key, "must be a number from " + json(least).dump() + " to " + json(most).dump());
        return number.get<double>();
    }

    double rate(const std::string &key) { return real(key, 1, 1e18); }

    std::optional<double> optional_rate(const std::string &key)
    {
        return is_given(key) ? std::optional(rate(key)) : std::nullopt;
    }

    bool flag(const std::string &key)
    {
        if (!value(key).is_boolean())
            refuse(key, "must be true or false");
        return value(key).get<bool>();
    }

    uint64_t duration_ns(const std::string &key)
    {
        return static_cast<uint64_t>(std::llround(real(key, 0, duration_max_s) * 1e9));
    }

    uint64_t duration_ns_or_zero(const std::string &key) { return has(key) ? duration_ns(key) : 0; }

    size_t choice(const std::string &key, const std::vector<std::string> &choices)
    {
        auto chosen = std::find(choices.begin(), choices.end(), value(key));
        if (chosen == choices.end())
            refuse(key, "must be one of " + json(choices).dump());
        return static_cast<size_t>(chosen - choices.begin());
    }

private:
    std::string path_of(const std::string &key) const
    {
        return path_.empty() ? key : path_ + "." + key;
    }

    const json &object_;
    std::string path_;
    std::set<std::string> keys_read_;
};

} // namespace dartio
